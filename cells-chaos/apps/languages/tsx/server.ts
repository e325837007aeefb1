import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const items: string[] = [];
const server = http.createServer(async (request, response) => {
  response.writeHead(200, { "Access-Control-Allow-Origin": "*" }).end(items.join(" "));
  if (request.method === "POST") items.push(await sleep(20_000, request.url!.slice(1)));
});
server.listen(9000);
