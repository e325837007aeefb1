import { createServer } from "node:http";
import { Repo } from "automerge-repo-FORM";
import { NodeWSServerAdapter } from "automerge-socket-FORM";
import { WebSocketServer } from "ws";

const server = createServer().listen(1234);
const network = [new NodeWSServerAdapter(new WebSocketServer({ server }))];
const handle = new Repo({ network, peerId: "storage", sharePolicy: async () => false }).create();
handle.change((doc) => (doc.list = []));
server.on("request", (_, response) => response.writeHead(200, { "Access-Control-Allow-Origin": "*" }).end(FIXED ? handle.url : handle.documentId));
