import PouchDB from "pouchdb-browser";

const local = new PouchDB("corpus");
function timedFetch(url, options) {
  const limit = new AbortController();
  // PouchDB takes an AbortError for its own cancelling, and does not try again.
  setTimeout(() => limit.abort(new TypeError("no answer")), 30_000);
  return fetch(url, { ...options, signal: AbortSignal.any([limit.signal, options.signal].filter(Boolean)) });
}
const remote = new PouchDB("http://localhost:1234/corpus", { skip_setup: true, ...(FIXED && { fetch: timedFetch }) });
local.sync(remote, { live: true, retry: true, back_off_function: () => 3000, ...(FIXED && { heartbeat: false, timeout: 20_000 }) });

const words = new Set();
local.changes({ live: true }).on("change", ({ id }) => words.add(id));
Object.assign(window, { words: () => [...words].sort(), add: (_id) => local.put({ _id }) });
