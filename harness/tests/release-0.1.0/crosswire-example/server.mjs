// Takes a device's items, and answers with everyone's.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const items = new Set();

createServer(async (request, response) => {
  for (const item of await json(request).catch(() => [])) items.add(item);
  response.setHeader("Access-Control-Allow-Origin", "*");
  response.end(JSON.stringify([...items]));
}).listen(1234, "127.0.0.1");
