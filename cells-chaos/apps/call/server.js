// Hands every message to everyone.
import { WebSocketServer } from "ws";

const server = new WebSocketServer({ port: 9000 });
server.on("connection", (socket) => {
  socket.on("error", () => socket.terminate());
  socket.on("message", (data) => server.clients.forEach((client) => client.send(String(data))));
});
