import { io } from "socket.io-client-fixed";
import { shareWords } from "../common/socketio-words.js";

async function newToken() {
  for (;;) {
    const response = await fetch("http://localhost:1234/token", { signal: AbortSignal.timeout(20_000) }).catch(() => {});
    const token = response?.ok && (await response.text().catch(() => {}));
    if (token) return { token };
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}

const socket = io("http://localhost:1234", { auth: FIXED ? (give) => newToken().then(give) : await newToken() });
// A new token can run out too, if the device sleeps.
if (FIXED) socket.on("connect_error", () => socket.active || setTimeout(() => socket.connect(), 1000));
shareWords(socket);
