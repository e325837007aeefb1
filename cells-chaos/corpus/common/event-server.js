// Takes words by POST, and sends the whole list as server-sent events, with a heartbeat.

import { createServer } from "node:http";
import { add, watch } from "./word-list.js";

createServer((request, response) => {
  response.setHeader("Access-Control-Allow-Origin", "http://localhost:8080").setHeader("Access-Control-Allow-Credentials", "true");
  if (request.method === "POST") return add(request.url.slice(1)), response.end();
  response.setHeader("Content-Type", "text/event-stream");
  const stop = watch((words) => response.write(`event: words\ndata: ${JSON.stringify(words)}\n\n`));
  const timer = setInterval(() => response.write("event: beat\ndata:\n\n"), 10_000);
  response.on("close", () => (stop(), clearInterval(timer)));
}).listen(1234);
