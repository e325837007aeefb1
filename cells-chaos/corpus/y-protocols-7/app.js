import { WebsocketProvider } from "y-websocket";
import { Doc } from "yjs";
import { WatchedSocket } from "../common/watched-socket.js";

const provider = new WebsocketProvider("ws://localhost:1234", "corpus", new Doc(), { WebSocketPolyfill: WatchedSocket });
const { awareness } = provider;
let status = `${location.search.at(-1)} is here`;
awareness.setLocalStateField("status", status);
if (FIXED) provider.on("status", (event) => event.status === "connected" && awareness.setLocalState({ status }));

// Each page lists itself, and the others as it knows them.
const others = () => [...awareness.getStates()].filter(([id]) => id !== awareness.clientID);
window.words = () => [status, ...others().map(([, state]) => state.status)].sort();
window.add = (word) => awareness.setLocalStateField("status", (status = word));
