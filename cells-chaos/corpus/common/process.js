// The part of Node's `process` that some of the libraries expect in a page.
export const process = { env: { NODE_ENV: "production" }, browser: true, nextTick: (task, ...values) => queueMicrotask(() => task(...values)) };
