import { io } from "socket.io-client-fixed";

const socket = io("http://localhost:1234", { transports: ["websocket"] });
let words;
socket.on("words", (list) => (words = [...new Set([...(words ?? []), ...list])].sort()));
Object.assign(window, { words: () => words, add: (word) => socket.emit("add", word) });
