import { Server } from "@hocuspocus/server";
import { applyUpdate, encodeStateAsUpdate } from "yjs";

let stored;
await Server.configure({
  quiet: true,
  onStoreDocument: async ({ document }) => (stored = encodeStateAsUpdate(document)),
  onLoadDocument: async ({ document }) => stored && applyUpdate(document, stored),
}).listen(1234);
