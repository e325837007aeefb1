// Each peer sends its whole set to every other, on each change and as a heartbeat.

/** @type {Set<string>} */
const items = new Set(JSON.parse(localStorage.getItem("items") ?? "[]"));
/** @type {Set<any>} */
const channels = new Set();
/** @type {any} */
let peer;
let watchdog = 0;

/** @param {string[]} added */
function add(added) {
  for (const item of added) items.add(item);
  localStorage.setItem("items", JSON.stringify([...items]));
  document.querySelector("#items")?.replaceChildren([...items].sort().join("\n"));
}

function share() {
  for (const channel of channels) if (channel.open) channel.send([...items]);
}

/** Silence can mean a dead broker socket, a dead channel or a peer with a new id. Starting over heals all three. */
function expectNews() {
  clearTimeout(watchdog);
  watchdog = setTimeout(start, 12_000 + Math.random() * 8000);
}

/** @param {any} channel */
function adopt(channel) {
  channels.add(channel);
  channel.on("open", share).on("data", (/** @type {string[]} */ theirs) => {
    expectNews();
    add(theirs);
  });
}

function start() {
  expectNews();
  peer?.destroy();
  channels.clear();
  // A peer that is destroyed while it waits for an id from the broker connects all the same, and stays for good.
  const ownId = location.search === "?broker-ids" ? undefined : crypto.randomUUID();
  const own = new /** @type {any} */ (window).Peer(ownId, { host: "localhost", port: 9000, config: { iceServers: [] } });
  peer = own.on("connection", adopt).on("error", (/** @type {any} */ error) => console.log(error.type));
  own.on("open", () =>
    own.listAllPeers((/** @type {string[]} */ ids) => {
      for (const id of ids) if (id !== own.id && !own.disconnected) adopt(own.connect(id, { reliable: true, serialization: "json" }));
    }),
  );
}

document.forms[0].onsubmit = (event) => {
  event.preventDefault();
  add([String(new FormData(document.forms[0]).get("item"))]);
  share();
};
add([]);
setInterval(share, 5000);
start();
