import { createClient } from "graphql-ws-FORM/lib/client";
import { shareWords } from "../common/graphql-words.js";
import { WatchedSocket } from "../common/watched-socket.js";

const retryWait = () => new Promise((resolve) => setTimeout(resolve, 3000));
shareWords(createClient({ url: "ws://localhost:1234", webSocketImpl: WatchedSocket, retryAttempts: Infinity, retryWait }));
