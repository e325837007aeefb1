const client = new URLSearchParams(location.search).get("client");
const { Doc, IndexeddbPersistence, WebsocketProvider } = await import(`./vendor/libraries-${client}.js`);

const doc = new Doc();
const text = doc.getText("text");
text.observe(() => document.querySelector("#text")?.replaceChildren(text.toString()));
await new IndexeddbPersistence("room", doc).whenSynced;
Object.assign(window, { text, provider: new WebsocketProvider("ws://localhost:1234", "room", doc) });
