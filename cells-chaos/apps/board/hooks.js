/** @param {number} form @param {string} value */
const enter = (form, value) => Object.assign(/** @type {HTMLInputElement} */ (document.forms[form][0]), { value }).form?.requestSubmit();

/** @param {{ device: string }} context */
export const setup = ({ device }) => enter(0, device);

export const ready = () => document.forms[1]?.hidden === false;

/** @param {{ device: string, step: number }} context */
export function act({ device, step }) {
  enter(1, `message ${step}`);
  return `${device}: message ${step}`;
}

export const state = () => [...document.querySelectorAll("li")].map((item) => item.textContent);

/** @param {{ state: string[], acts: string[] }} context */
export const check = ({ state, acts }) => acts.filter((message) => !state.includes(message)).map((message) => `lost "${message}"`)[0];
