// A server's list of words, which tells its watchers of each change.

const watchers = new Set();
export const words = [];

export function add(word) {
  words.push(word);
  watchers.forEach((watcher) => watcher([...words]));
}

/** Calls `watcher` now too. Returns a function that stops it. */
export function watch(watcher) {
  watchers.add(watcher);
  watcher([...words]);
  return () => watchers.delete(watcher);
}
