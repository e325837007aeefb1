import { createServer } from "node:http";

let list = "";
createServer(({ method, url }, response) => {
  if (method === "POST") setTimeout(() => (list += `${url.slice(1)} `), 20_000);
  response.setHeader("Access-Control-Allow-Origin", "*").end(list);
}).listen(9000);
