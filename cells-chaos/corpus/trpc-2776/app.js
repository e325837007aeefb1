import { createTRPCProxyClient, createWSClient, wsLink } from "trpc-FORM";
import { WatchedSocket } from "../common/watched-socket.js";

const client = createWSClient({ url: "ws://localhost:1234", WebSocket: WatchedSocket });
const server = createTRPCProxyClient({ links: [wsLink({ client })] });
let words;
server.words.subscribe(undefined, { onData: (list) => (words = list), onError: (error) => console.error(error.message) });
Object.assign(window, { words: () => words, add: (word) => server.add.mutate(word).catch(() => {}) });
