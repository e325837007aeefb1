import "./heartbeat.js";
import { Repo } from "automerge-repo-FORM";
import { BrowserWebSocketClientAdapter } from "automerge-socket-FORM";

localStorage.address ??= await fetch("http://localhost:1234").then((response) => response.text());
const repo = new Repo({ network: [new BrowserWebSocketClientAdapter("ws://localhost:1234")] });
const handle = repo.find(localStorage.address);
window.words = () => handle.isReady() && (handle.docSync?.() ?? handle.doc).list?.map(String);
window.add = (word) => handle.change(({ list }) => list.push(word));
