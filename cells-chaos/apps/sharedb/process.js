// The part of Node's `process` that ShareDB's client expects.
export const process = {
  env: {},
  /** @param {Function} task @param {unknown[]} values */
  nextTick: (task, ...values) => queueMicrotask(() => task(...values)),
};
