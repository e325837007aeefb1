const page = /** @type {any} */ (window);

export const ready = () => Boolean(page.text);

/** @param {{ device: string, step: number, random: () => number }} context */
export function act({ device, step, random }) {
  const word = `${device}-${step}`;
  const gaps = [0, ...[...state().matchAll(/ /g)].map((space) => space.index + 1)];
  page.text.insert(gaps[Math.floor(random() * gaps.length)], `${word} `);
  return word;
}

/** @returns {string} */
export const state = () => page.text.toString();

/** Agreement alone would pass a library that loses an edit on every device.
 * @param {{ state: string, acts: string[] }} context */
export function check({ state, acts }) {
  const lost = acts.filter((word) => !state.split(" ").includes(word));
  return lost.length ? `lost ${lost.join(", ")}` : undefined;
}
