import { io } from "../common/socketio-server.js";

const LIFETIME = 5 * 60_000;
io.use(({ handshake }, next) => next(Date.now() < Number(handshake.auth.token) ? undefined : new Error("the token has run out")));

const [toSocketIo] = io.httpServer.listeners("request");
io.httpServer.removeAllListeners("request").on("request", (request, response) => {
  if (request.url !== "/token") return toSocketIo(request, response);
  response.setHeader("Access-Control-Allow-Origin", "*").end(String(Date.now() + LIFETIME));
});
