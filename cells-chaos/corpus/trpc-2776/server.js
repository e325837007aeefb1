import { initTRPC } from "@trpc/server";
import { applyWSSHandler } from "@trpc/server/adapters/ws";
import { observable } from "@trpc/server/observable";
import { socketServer } from "../common/socket-server.js";
import { add, watch } from "../common/word-list.js";

const { router, procedure } = initTRPC.create();
const routes = {
  add: procedure.input(String).mutation(({ input }) => add(input)),
  words: procedure.subscription(() => observable((observer) => watch((words) => observer.next(words)))),
};
applyWSSHandler({ wss: socketServer(), router: router(routes) });
