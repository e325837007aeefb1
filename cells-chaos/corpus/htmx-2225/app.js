import htmx from "htmx-FORM";
import { post } from "../common/post.js";

window.htmx = htmx;
await import("htmx-FORM/dist/ext/sse.js");

// The extension has no heartbeat, so a stream that has gone silent is closed. It then opens another.
htmx.createEventSource = (url) => {
  const source = new EventSource(url);
  let timer;
  const giveUp = () => (source.close(), source.dispatchEvent(new Event("error")));
  const wait = () => (clearTimeout(timer), (timer = source.readyState !== EventSource.CLOSED && setTimeout(giveUp, 25_000)));
  for (const type of ["beat", "error"]) source.addEventListener(type, wait);
  wait();
  return source;
};

document.body.innerHTML = '<main hx-ext="sse" sse-connect="http://localhost:1234/"><p sse-swap="words"></p></main>';
htmx.process(document.body);
Object.assign(window, { words: () => document.querySelector("p").textContent, add: post });
