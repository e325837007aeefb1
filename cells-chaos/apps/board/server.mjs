// Each copy keeps the board in memory, and hears of new messages through Redis. PostgreSQL has them all.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import Redis from "ioredis";
import pg from "pg";
import { WebSocketServer } from "ws";

const { bug } = parseArgs({ options: { bug: { type: "string" } } }).values;
const complain = (error) => console.error(error.message);

const dbOptions = { connectionString: process.env.DATABASE_URL, connectionTimeoutMillis: 5000, query_timeout: 5000 };
// A pool replaces a connection that has failed. A single client never does.
const db = (bug === "no-reconnect" ? new pg.Client(dbOptions) : new pg.Pool(dbOptions)).on("error", complain);
if (bug === "no-reconnect") await db.connect();

const redisOptions = { socketTimeout: 5000, enableOfflineQueue: false, autoResubscribe: false, retryStrategy: () => 1000 };
const [publisher, subscriber] = [0, 1].map(() => new Redis(process.env.REDIS_URL, redisOptions).on("error", complain));

const board = new Set();
const sessionsInMemory = new Map();
let isLoaded = false;

function show(messages) {
  for (const message of messages) board.add(message);
  for (const socket of sockets.clients) socket.send(JSON.stringify([...board]));
}

// Redis keeps nothing for a subscriber that was away, so the board is read again after each subscription.
async function catchUp() {
  try {
    await subscriber.subscribe("board");
    if (isLoaded && bug === "no-catch-up") return;
    show((await db.query("select text from messages")).rows.map((row) => row.text));
    isLoaded = true;
  } catch (error) {
    complain(error);
    await sleep(1000);
    if (subscriber.status === "ready") await catchUp();
  }
}
subscriber.on("ready", catchUp).on("message", (_channel, message) => show([message]));
// Only a question shows that a connection has gone silent.
setInterval(() => subscriber.ping().catch(complain), 10_000);

async function logIn(name) {
  const token = randomUUID();
  if (bug === "memory-sessions") sessionsInMemory.set(token, name);
  else await db.query("insert into sessions values ($1, $2)", [token, name]);
  return token;
}

async function isLoggedIn(request) {
  const token = /session=([\w-]+)/.exec(request.headers.cookie ?? "")?.[1];
  if (bug === "memory-sessions") return sessionsInMemory.has(token);
  return (await db.query("select from sessions where token = $1", [token])).rowCount > 0;
}

async function answer(request, response) {
  if (request.url === "/health") return response.writeHead(isLoaded ? 200 : 503).end();
  if (request.url === "/") return response.setHeader("Content-Type", "text/html").end(readFileSync("public/index.html"));
  if (request.url === "/app.js") return response.setHeader("Content-Type", "text/javascript").end(readFileSync("public/app.js"));
  if (request.method !== "POST") return response.writeHead(404).end();
  const body = await text(request);
  if (request.url === "/login") return response.setHeader("Set-Cookie", `session=${await logIn(body)}; HttpOnly; Max-Age=86400`).end();
  if (!(await isLoggedIn(request))) return response.writeHead(401).end();
  // As when writes are gathered into batches: the answer does not wait for the commit.
  if (bug === "early-ack") await sleep(40, response.end());
  await db.query("insert into messages values ($1) on conflict do nothing", [body]);
  await publisher.publish("board", body);
  response.end();
}

const server = createServer((request, response) => {
  answer(request, response).catch((error) => response.writableEnded || response.writeHead(503).end(error.message));
});
const verifyClient = ({ req }, admit) => isLoggedIn(req).then(admit, () => admit(false, 503));
const sockets = new WebSocketServer({ server, verifyClient }).on("connection", (socket) => {
  const sendBoard = () => socket.send(JSON.stringify([...board]));
  socket.on("error", complain).on("message", sendBoard);
  sendBoard();
});
server.listen(3000);
