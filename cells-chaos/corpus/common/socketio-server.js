// The list of words behind Socket.IO.

import { Server } from "socket.io";
import { add, watch } from "./word-list.js";

export const io = new Server(1234, { cors: { origin: "http://localhost:8080" } });
io.on("connection", (socket) => socket.on("add", add).on("disconnect", watch((words) => socket.emit("words", words))));
