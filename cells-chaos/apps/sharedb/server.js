// ShareDB's own backend behind a WebSocket: `node server.js beta.31`.

import { Duplex } from "node:stream";
import { WebSocketServer } from "ws";

const { default: ShareDB } = await import(`sharedb-${process.argv[2]}`);
const backend = new ShareDB({ disableDocAction: true, disableSpaceDelimitedActions: true });

backend.connect().get("lists", "shared").create([], () => {
  new WebSocketServer({ host: "127.0.0.1", port: 1234 }).on("connection", (socket) => {
    const stream = new Duplex({
      objectMode: true,
      read() {},
      write(message, _encoding, done) {
        socket.send(JSON.stringify(message));
        done();
      },
    });
    socket.on("message", (data) => (String(data) === "ping" ? socket.send("pong") : stream.push(JSON.parse(data))));
    socket.on("close", () => stream.push(null));
    socket.on("error", () => socket.terminate());
    backend.listen(stream);
  });
});
