// An MQTT broker behind a WebSocket.

import Aedes from "aedes";
import { WebSocketServer, createWebSocketStream } from "ws";

const broker = new Aedes();
new WebSocketServer({ port: 1234 }).on("connection", (socket) => broker.handle(createWebSocketStream(socket)));
