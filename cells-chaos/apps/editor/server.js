// Serves the page, and y-websocket's own server on the same port.

import { createServer } from "node:http";
import sirv from "sirv";
import { WebSocketServer } from "ws";
import utilities from "y-websocket/bin/utils";

const server = createServer(sirv("public")).listen(8080, "127.0.0.1");
new WebSocketServer({ server }).on("connection", utilities.setupWSConnection);
