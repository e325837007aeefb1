const seatAtStart = [window.seat, window.slowSeat];
const events = [];
const heard = [];
let ticks = 0;

for (const name of ["freeze", "resume", "visibilitychange"]) document.addEventListener(name, () => events.push(name));
for (const name of ["online", "offline"]) addEventListener(name, () => events.push(name));
addEventListener("pagehide", ({ persisted }) => {
  events.push(`pagehide ${persisted}`);
  localStorage.pagehides = Number(localStorage.pagehides ?? 0) + 1;
});
localStorage.loads = Number(localStorage.loads ?? 0) + 1;
setInterval(() => ticks++, 100);

function connect() {
  const socket = new WebSocket("ws://localhost:9001");
  socket.onmessage = ({ data }) => heard.push(data);
  return new Promise((resolve) => (socket.onopen = socket.onerror = () => resolve(socket)));
}

const opened = connect().then((socket) => (window.socket = socket));
const draw = () => [Math.random(), crypto.randomUUID(), ...crypto.getRandomValues(new Uint32Array(1))].join();
const drawInWorker = () => new Promise((resolve) => (new Worker("worker.js").onmessage = ({ data }) => resolve(data)));
