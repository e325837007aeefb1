export const ready = () => Boolean(window.words?.());
export const act = ({ device, step }) => void window.add(`${device}-${step}`);
export const state = () => window.words();

// The keep-alive must hold a connection open for as long as nothing breaks it.
export function check({ history, connections }) {
  const harmless = ["act", "wait", "hide", "pagehide", "show", "checkpoint"];
  for (const [device, { opened }] of Object.entries(connections)) {
    const faults = history.filter((step) => !harmless.includes(step.do) && (step.device ?? device) === device);
    const isExplained = opened <= 1 + faults.length || faults.some((step) => step.do === "slow");
    if (!isExplained) return `reconnected: ${device} opened ${opened} connections, with ${faults.length} faults`;
  }
}
