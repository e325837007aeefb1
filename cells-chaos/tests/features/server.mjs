import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const scripts = {
  "/worker.js": "postMessage(typeof importScripts)",
  "/shared.js": "onconnect = ({ ports }) => ports[0].postMessage('shared')",
  "/service.js": "onmessage = ({ source }) => source.postMessage('served')",
  "/audio.js": "registerProcessor('quiet', class extends AudioWorkletProcessor { process() {} })",
  "/paint.js": "registerPaint('none', class { paint() {} })",
  "/module.js": "export default 7",
  "/features.js": readFileSync(new URL("features.js", import.meta.url)),
};
const others = {
  "/index.html": ["text/html", "<!doctype html><body><script src=features.js></script>"],
  "/child.html": ["text/html", "<script>(opener ?? parent).postMessage(crypto.randomUUID(), '*')</script>"],
  "/events": ["text/event-stream", "data: sent\n\n"],
};
createServer(({ url }, response) => {
  const [type, body] = others[url] ?? ["text/javascript", scripts[url]];
  response.writeHead(body ? 200 : 404, { "Content-Type": type }).end(body);
}).listen(8080);
