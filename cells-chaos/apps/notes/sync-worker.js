// Keeps the notes in IndexedDB. A note with no author has not reached the server yet.

/** @typedef {{ id: string, body: string, author?: string }} Note */

const API = "http://localhost:3000";

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const done = (request) => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }));

const opening = indexedDB.open("notes");
opening.onupgradeneeded = () => opening.result.createObjectStore("notes", { keyPath: "id" });
const database = done(opening);

let retry = 0;
let watchdog = 0;
/** @type {EventSource | undefined} */
let events;

/** @param {Note[]} added */
async function store(added) {
  const notes = (await database).transaction("notes", "readwrite").objectStore("notes");
  for (const note of added) notes.put(note);
  /** @type {Note[]} */
  const all = await done(notes.getAll());
  postMessage(all);

  clearTimeout(retry);
  const unsent = all.filter((note) => !note.author);
  if (!unsent.length) return;
  retry = setTimeout(() => store([]), 5000);
  fetch(`${API}/notes`, { method: "POST", body: JSON.stringify(unsent), credentials: "include", signal: AbortSignal.timeout(4000) }).catch(() => {});
}

/** @param {number} delay */
function listenAgainIn(delay) {
  clearTimeout(watchdog);
  watchdog = setTimeout(listen, delay);
}

function listen() {
  listenAgainIn(10_000);
  events?.close();
  events = new EventSource(`${API}/events`, { withCredentials: true });
  events.onerror = () => listenAgainIn(2000);
  events.onmessage = ({ data }) => {
    listenAgainIn(25_000);
    if (data) store(JSON.parse(data));
  };
}

onmessage = ({ data: note }) => store([note]);
store([]);
listen();
