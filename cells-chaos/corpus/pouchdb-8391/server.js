import { createServer } from "node:http";

const plugins = ["adapter-memory", "mapreduce", "replication"].map((name) => require(`pouchdb-${name}`));
const PouchDB = plugins.reduce((base, plugin) => base.plugin(plugin), require("pouchdb-core")).defaults({ adapter: "memory" });
const couch = require("express-pouchdb")(PouchDB, { mode: "minimumForPouchDB" });
await new PouchDB("corpus").info();

const allowed = { Origin: "http://localhost:8080", Credentials: "true", Headers: "content-type", Methods: "GET, PUT, POST" };
createServer((request, response) => {
  Object.entries(allowed).forEach(([name, value]) => response.setHeader(`Access-Control-Allow-${name}`, value));
  return request.method === "OPTIONS" ? response.end() : couch(request, response);
}).listen(1234);
