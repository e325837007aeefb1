const output = document.getElementsByTagName("output")[0];

/** @param {string} method @param {string} item */
async function ask(method, item) {
  const response = await fetch(`http://localhost:9000/${item}`, { method, cache: "no-store", signal: AbortSignal.timeout(4000) });
  return response.text();
}

/** An item stays in `localStorage` until the server has it. @param {string} item */
const send = (item) => ask("POST", item).then(() => localStorage.removeItem(item), () => {});

function sync() {
  Object.keys(localStorage).forEach(send);
  ask("GET", "").then((list) => (output.value = list), () => {});
}

addEventListener("add", (event) => {
  const item = /** @type {CustomEvent<string>} */ (event).detail;
  localStorage.setItem(item, "");
  send(item);
});
setInterval(sync, 10_000);
sync();
