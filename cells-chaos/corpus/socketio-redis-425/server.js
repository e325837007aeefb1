import { createAdapter as overPubSub } from "@socket.io/redis-adapter";
import { createAdapter as overStreams } from "@socket.io/redis-streams-adapter";
import Redis from "ioredis";
import { Server } from "socket.io";

const connect = () => new Redis({ maxRetriesPerRequest: null, socketTimeout: 20_000 }).on("error", () => {});
const [store, broadcasts] = [connect(), connect()];
const io = new Server(1234, { adapter: FIXED ? overStreams(broadcasts) : overPubSub(broadcasts, connect()) });

io.on("connection", (socket) => {
  store.smembers("words").then((words) => socket.emit("words", words));
  socket.on("add", (word) => store.sadd("words", word).then(() => io.emit("words", [word])));
});
