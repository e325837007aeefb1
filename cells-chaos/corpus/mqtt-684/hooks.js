export const ready = () => Boolean(window.words?.());
export const act = ({ device, step }) => void window.add(`${device}-${step}`);
export const state = () => window.words();

// A tab must stay connected for as long as nothing breaks its connection.
export function check({ history, connections }) {
  const faults = history.filter((step) => !["act", "wait"].includes(step.do));
  const opened = Object.values(connections).reduce((sum, device) => sum + device.opened, 0);
  const isExplained = opened <= 4 * (1 + faults.length) || faults.some((step) => step.do === "slow");
  return !isExplained ? `reconnected: ${opened} connections were opened, with ${faults.length} other steps` : undefined;
}
