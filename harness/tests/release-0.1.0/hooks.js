// Runs in each page, and sees its DOM and its globals. Only `act` and `state` are required.
// There are also `init`, `setup` and `log`. Any hook may be async.

/** Whether the page can take input, connected or not. */
export function ready() {
  return document.querySelector("form:not([hidden])") !== null;
}

/**
 * One thing that a user might do. What it returns goes to `check`.
 * @param {{ device: string, step: number, random: () => number }} action
 */
export function act({ device, step }) {
  const input = /** @type {HTMLInputElement} */ (document.querySelector("input"));
  input.value = `${device}-${step}`;
  input.form?.requestSubmit();
  return `${device}-${step}`;
}

/** What must be equal on all devices in the end. */
export function state() {
  return [...document.querySelectorAll("li")].map((item) => item.textContent);
}

/**
 * Devices can agree and still have lost an edit. A returned string says what is wrong.
 * @param {{ state: string[], acts: string[] }} outcome
 */
export function check({ state, acts }) {
  const lost = acts.find((item) => !state.includes(item));
  return lost && `lost ${lost}`;
}
