import { EditorView, minimalSetup } from "codemirror";
import { yCollab } from "y-codemirror.next";
import { WebsocketProvider } from "y-websocket";
import { Doc } from "yjs";

/** Puts an editor for the shared text of `room` into `parent`. */
export function openEditor(parent, room) {
  const doc = new Doc();
  new WebsocketProvider(`ws://${location.host}`, room, doc).connect();
  return new EditorView({ parent, extensions: [minimalSetup, EditorView.lineWrapping, yCollab(doc.getText(), null)] });
}
