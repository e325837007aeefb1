import { Duplex } from "node:stream";
import ShareDB from "sharedb-FORM";
import { socketServer } from "../common/socket-server.js";

const backend = new ShareDB({ disableDocAction: true, disableSpaceDelimitedActions: true });
await new Promise((resolve) => backend.connect().get("corpus", "list").create([], resolve));
socketServer().on("connection", (socket) => {
  const write = (message, _, done) => (socket.send(JSON.stringify(message)), done());
  const stream = new Duplex({ objectMode: true, read() {}, write });
  socket.on("message", (text) => stream.push(JSON.parse(text))).on("close", () => stream.push(null));
  backend.listen(stream);
});
