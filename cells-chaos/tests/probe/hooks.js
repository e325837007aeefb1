export async function init({ device }) {
  window.seat = device;
  await new Promise((resolve) => setTimeout(resolve, 300));
  window.slowSeat = device;
}

const act = ({ device, step, random }) => [device, step, random()];
const read = () => `export function ${ticks}`;
export { act, read as state };
