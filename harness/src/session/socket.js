// A remote control for the browser's own WebSocket.

/** @type {WebSocket | undefined} */
let socket;

/** @param {number} serial @param {string} kind @param {string} text */
function reportSocket(serial, kind, text) {
  crosswireReport(JSON.stringify({ serial, kind, text }));
}

/** @param {number} serial @param {string} url */
function openSocket(serial, url) {
  socket = new WebSocket(url);
  socket.onopen = () => reportSocket(serial, "opened", "");
  socket.onmessage = ({ data }) => typeof data === "string" && reportSocket(serial, "frame", data);
  socket.onclose = ({ code }) => reportSocket(serial, "closed", `code ${code}`);
}

for (const change of ["freeze", "resume"]) {
  document.addEventListener(change, () => reportSocket(0, "lifecycle", change));
}
