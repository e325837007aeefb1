import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import sqlite from "node-sqlite3-wasm";

// Beside the code, as in most projects. Each run writes to a layer of its own.
const database = new sqlite.Database("notes.db");
database.exec("CREATE TABLE IF NOT EXISTS notes (id TEXT PRIMARY KEY, author TEXT, body TEXT)");
process.on("SIGTERM", () => process.exit());

const listeners = new Set();
const everything = () => `data: ${JSON.stringify(database.all("SELECT * FROM notes"))}\n\n`;
setInterval(() => listeners.forEach((listener) => listener.write("data:\n\n")), 15_000);

createServer(async (request, response) => {
  response.setHeader("Access-Control-Allow-Origin", "http://localhost:5173").setHeader("Access-Control-Allow-Credentials", "true");
  const body = await text(request).catch(() => null);
  const author = /user=(\w+)/.exec(request.headers.cookie ?? "")?.[1];
  if (body === null) {
    response.destroy();
  } else if (request.url === "/login") {
    response.writeHead(204, { "Set-Cookie": `user=${body}; Max-Age=86400; HttpOnly` }).end();
  } else if (!author) {
    response.writeHead(401).end();
  } else if (request.url === "/events") {
    listeners.add(response.on("close", () => listeners.delete(response)));
    response.writeHead(200, { "Content-Type": "text/event-stream" }).write(everything());
  } else {
    for (const note of JSON.parse(body)) database.run("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", [note.id, author, note.body]);
    response.writeHead(204).end();
    listeners.forEach((listener) => listener.write(everything()));
  }
}).listen(3000, "127.0.0.1");
