import { createServer } from "node:http";
import { add, words } from "../common/word-list.js";

const LIFETIME = 120;
createServer((request, response) => {
  response.writeHead(200, { "Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*", "Access-Control-Max-Age": 7200 });
  const [path, query] = request.url.split("?");
  if (path === "/words") return query?.split(",").filter(Boolean).forEach(add), response.end(JSON.stringify({ words }));
  const expires_at = Math.round(Date.now() / 1000) + LIFETIME;
  response.end(JSON.stringify({ access_token: "a", refresh_token: "r", expires_in: LIFETIME, expires_at, user: { id: "u" } }));
}).listen(1234);
