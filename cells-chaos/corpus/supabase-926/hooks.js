export const ready = () => Boolean(window.words?.());
export const act = ({ device, step }) => void window.add(`${device}-${step}`);
export const state = () => window.words();

// A token lasts for two minutes, and the library renews it 90 s before its end.
export function invariant() {
  const [first, , , fourth] = window.renewals.slice(-4);
  return fourth - first < 40_000 && "renewed its token four times in 40 s";
}
