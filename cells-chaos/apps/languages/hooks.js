/** @param {{ device: string, step: number }} context */
export function act({ device, step }) {
  dispatchEvent(new CustomEvent("add", { detail: device + step }));
  return device + step;
}

export const state = () => [...new Set(document.getElementsByTagName("output")[0].value.match(/\w+/g))].sort();

/** @param {{ state: string[], acts: string[] }} context */
export const check = ({ state, acts }) => acts.every((item) => state.includes(item)) || `lost an item of ${acts}`;
