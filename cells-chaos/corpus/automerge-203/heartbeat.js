// The adapter takes the page's `WebSocket` when it is imported, so this must be imported first.

import { WatchedSocket } from "../common/watched-socket.js";

if (!location.search.includes("unguarded")) window.WebSocket = WatchedSocket;
