// ShareDB keeps unsent edits in memory only, so closing a tab may lose them. There is no `check`.

const page = /** @type {any} */ (window);

export const ready = () => Boolean(page.list?.data);

/** @param {{ device: string, step: number, random: () => number }} context */
export function act({ device, step, random }) {
  page.list.submitOp([{ p: [Math.floor(random() * (page.list.data.length + 1))], li: `${device}-${step}` }]);
}

export const state = () => page.list.data;
