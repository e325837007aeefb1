import { io } from "socket.io-client-FORM";
import { shareWords } from "../common/socketio-words.js";

const socket = io("http://localhost:1234");
shareWords(socket);
setInterval(() => socket.emit("here"), 15_000);

// The server pings every 25 s, and gives up 20 s later.
let heard = Date.now();
for (const event of ["open", "packet", "ping"]) socket.io.on(event, () => (heard = Date.now()));
socket.onAnyOutgoing((event) => Date.now() - heard > 50_000 && (window.sentInVain ??= event));
