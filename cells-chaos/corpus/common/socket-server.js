// A WebSocket server that answers the heartbeat of a `WatchedSocket`.

import { WebSocket, WebSocketServer } from "ws";

class AnsweringSocket extends WebSocket {
  emit(event, data, ...more) {
    if (event === "message" && data.length === 4 && String(data) === "ping") return this.send("pong");
    return event === "error" ? this.terminate() : super.emit(event, data, ...more);
  }
}

export const socketServer = (options = { port: 1234 }) => new WebSocketServer({ ...options, WebSocket: AnsweringSocket });
