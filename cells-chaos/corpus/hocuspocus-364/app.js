import { HocuspocusProvider } from "hocuspocus-FORM";

const list = new HocuspocusProvider({ url: "ws://localhost:1234", name: "corpus" }).document.getArray("list");
Object.assign(window, { words: () => list.toArray(), add: (word) => list.push([word]) });
