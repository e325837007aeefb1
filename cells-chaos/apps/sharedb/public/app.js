const client = new URLSearchParams(location.search).get("client");
const { Connection } = await import(`./vendor/libraries-${client}.js`);

// ShareDB neither reconnects nor notices a silent socket, so the page does both.
/** @type {WebSocket} */
let real;
let timer = 0;
/** @type {any} */
const socket = { readyState: 0, send: (/** @type {string} */ text) => real.send(text), close: () => real.close() };

/** @param {number} delay @param {() => void} action */
function after(delay, action) {
  clearTimeout(timer);
  timer = setTimeout(action, delay);
}

function drop() {
  Object.assign(real, { onopen: null, onmessage: null, onclose: null }).close();
  if (socket.readyState === 1) socket.onclose("dropped");
  socket.readyState = 0;
  after(3000, connect);
}

function ping() {
  real.send("ping");
  after(10_000, drop);
}

function connect() {
  after(10_000, drop);
  real = new WebSocket("ws://localhost:1234");
  real.onclose = drop;
  real.onopen = () => {
    after(10_000, ping);
    socket.readyState = 1;
    socket.onopen();
  };
  real.onmessage = (event) => (event.data === "pong" ? after(10_000, ping) : socket.onmessage(event));
}

const list = new Connection(socket).get("lists", "shared");
const render = () => document.querySelector("#text")?.replaceChildren(list.data.join("\n"));
list.on("load", render).on("op", render).subscribe();
connect();
Object.assign(window, { list });
