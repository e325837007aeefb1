export const ready = () => Boolean(window.words?.());
export const act = ({ device, step }) => void window.add(`${device}-${step}`);
export const state = () => window.words();

// A token lasts for two minutes.
export function invariant() {
  const [first, , , fourth] = window.waits.slice(-4);
  return fourth - first < 40_000 && "renewed its token at four uses in a row";
}
