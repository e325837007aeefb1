import { createClient } from "graphql-ws";
import { shareWords } from "../common/graphql-words.js";
import { WatchedSocket } from "../common/watched-socket.js";

const retryWait = () => new Promise((resolve) => setTimeout(resolve, 3000));
const options = { url: "ws://localhost:1234", webSocketImpl: WatchedSocket, retryAttempts: Infinity, retryWait };
shareWords(createClient(FIXED ? { ...options, shouldRetry: () => true } : options));
