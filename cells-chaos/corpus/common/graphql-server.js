// The list of words as a GraphQL subscription.

import { EventEmitter, on } from "node:events";
import { buildSchema, execute, subscribe } from "graphql";
import { socketServer } from "./socket-server.js";
import { add, watch } from "./word-list.js";

const schema = buildSchema("type Query { add(word: String): Int } type Subscription { words: [String] }");

async function* words() {
  const changes = new EventEmitter();
  const pending = on(changes, "words");
  const stop = watch((list) => changes.emit("words", list));
  try {
    for await (const [list] of pending) yield { words: list };
  } finally {
    stop();
  }
}

const roots = { query: { add: ({ word }) => add(word) }, subscription: { words } };
export const serve = (useServer) => useServer({ schema, execute, subscribe, roots }, socketServer(), 0);
