import ReconnectingEventSource from "reconnecting-eventsource";
import { post } from "../common/post.js";

let words;
function listen() {
  const source = new (FIXED ? ReconnectingEventSource : EventSource)("http://localhost:1234/");
  // A stream that is open and silent is replaced. Errors are left to the library.
  const replace = () => source.readyState !== EventSource.CLOSED && (source.close(), listen());
  let timer = setTimeout(replace, 25_000);
  source.addEventListener("beat", () => (clearTimeout(timer), (timer = setTimeout(replace, 25_000))));
  source.addEventListener("words", ({ data }) => (words = JSON.parse(data)));
}

listen();
Object.assign(window, { words: () => words, add: post });
