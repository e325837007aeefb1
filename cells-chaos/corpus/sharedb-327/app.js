import { Connection } from "sharedb-FORM/lib/client";
import { WatchedSocket } from "../common/watched-socket.js";

// The one socket that ShareDB sees, for as long as the page lives.
const lasting = { readyState: 0, close() {} };
function connect() {
  const socket = new WatchedSocket("ws://localhost:1234");
  lasting.send = (text) => socket.send(text);
  socket.onopen = () => ((lasting.readyState = 1), lasting.onopen());
  socket.onmessage = (event) => lasting.onmessage(event);
  socket.onclose = () => {
    if (lasting.readyState) lasting.onclose("lost");
    lasting.readyState = 0;
    setTimeout(connect, 3000);
  };
}

const doc = new Connection(lasting).get("corpus", "list");
doc.subscribe();
connect();
Object.assign(window, { words: () => doc.data, add: (word) => doc.submitOp([{ p: [0], li: word }]) });
