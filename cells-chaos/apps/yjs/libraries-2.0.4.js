export { Doc } from "yjs";
export { IndexeddbPersistence } from "y-indexeddb";
export { WebsocketProvider } from "y-websocket-2.0.4";
