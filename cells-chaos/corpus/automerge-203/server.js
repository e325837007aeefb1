import { createServer } from "node:http";
import { Repo } from "automerge-repo-FORM";
import { NodeWSServerAdapter } from "automerge-socket-FORM";
import { socketServer } from "../common/socket-server.js";

const server = createServer().listen(1234);
const network = [new NodeWSServerAdapter(socketServer({ server }))];
// The fix clears a sync state only when the server offers the document.
const sharePolicy = async () => FIXED && !process.argv.includes("--unguarded");
const handle = new Repo({ network, peerId: "storage", sharePolicy }).create();
handle.change((doc) => (doc.list = []));
server.on("request", (_, response) => response.writeHead(200, { "Access-Control-Allow-Origin": "*" }).end(FIXED ? handle.url : handle.documentId));
