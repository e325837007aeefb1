const [login, write] = document.forms;
/** @param {HTMLFormElement} form */
const typedIn = (form) => /** @type {HTMLInputElement} */ (form[0]).value;
/** @param {string} path @param {string} body */
const post = (path, body) => fetch(path, { method: "POST", body, signal: AbortSignal.timeout(8000) });
/** @returns {string[]} */
const unsent = () => JSON.parse(localStorage.unsent ?? "[]");

/** @type {WebSocket | undefined} */
let socket;
let timer = 0;

/** @param {number} delay @param {() => void} action */
function after(delay, action) {
  clearTimeout(timer);
  timer = setTimeout(action, delay);
}

function connect() {
  if (socket) Object.assign(socket, { onmessage: null, onclose: null }).close();
  after(8000, connect);
  socket = new WebSocket(`ws://${location.host}/`);
  socket.onclose = () => after(2000, connect);
  socket.onmessage = ({ data }) => {
    const items = JSON.parse(data).sort().map((/** @type {string} */ textContent) => Object.assign(document.createElement("li"), { textContent }));
    document.querySelector("ul")?.replaceChildren(...items);
    after(15_000, () => (socket?.send("ping"), after(8000, connect)));
  };
}

/** @param {string} message */
async function send(message) {
  const response = await post("/messages", message).catch(() => undefined);
  if (response?.ok) localStorage.unsent = JSON.stringify(unsent().filter((other) => other !== message));
  else setTimeout(send, 3000, message);
}

function enter() {
  [login.hidden, write.hidden] = [true, false];
  connect();
  unsent().forEach(send);
}

login.onsubmit = async (event) => {
  event.preventDefault();
  if (!(await post("/login", typedIn(login))).ok) return;
  localStorage.user = typedIn(login);
  enter();
};

write.onsubmit = (event) => {
  event.preventDefault();
  const message = `${localStorage.user}: ${typedIn(write)}`;
  localStorage.unsent = JSON.stringify([...unsent(), message]);
  send(message);
};

if (localStorage.user) enter();
