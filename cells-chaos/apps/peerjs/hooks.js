/** @param {{ device: string, step: number }} context */
export function act({ device, step }) {
  const input = /** @type {HTMLInputElement} */ (document.querySelector("input"));
  input.value = `${device}-${step}`;
  input.form?.requestSubmit();
  return input.value;
}

export const state = () => document.querySelector("#items")?.textContent.split("\n");

/** @param {{ state: string[], acts: string[] }} context */
export function check({ state, acts }) {
  const lost = acts.find((item) => !state.includes(item));
  return lost && `lost ${lost}`;
}
