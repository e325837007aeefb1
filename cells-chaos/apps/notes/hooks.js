/** @param {string} id @param {string} text */
function submit(id, text) {
  const input = /** @type {HTMLInputElement} */ (document.querySelector(`#${id} input`));
  input.value = text;
  input.form?.requestSubmit();
  return text;
}

/** @param {{ device: string }} context */
export async function setup({ device }) {
  submit("login", device);
  while (!document.querySelector("#login[hidden]")) await new Promise((resolve) => setTimeout(resolve, 50));
}

export const ready = () => document.querySelector("#write:not([hidden])");

/** @param {{ device: string, step: number }} context */
export const act = ({ device, step }) => `${submit("write", `note ${step}`)} (${device})`;

export const state = () => [...document.querySelectorAll("li")].map((item) => item.textContent);

/** @param {{ state: string[], acts: string[] }} context */
export function check({ state, acts }) {
  const lost = acts.find((note) => !state.includes(note));
  return lost && `lost ${lost}`;
}
