import { defineDriver } from "crosswire";
import { EditorPage } from "./e2e/editor-page";

export default defineDriver({
  async setup({ page, device, shared }) {
    const app = new EditorPage(page);
    await app.signIn(device);
    return (shared.document ??= await app.newDocument());
  },

  ready: ({ page }) => new EditorPage(page).editor.isVisible(),

  async act({ page, device, step, random }) {
    const word = `${device}${step};`;
    await new EditorPage(page).typeAt(random() < 0.5 ? "Home" : "End", word);
    return word;
  },

  state: ({ page }) => new EditorPage(page).text(),

  // Two users can type into each other's words, so this counts characters.
  check({ state, acts, atRisk }) {
    const promised = acts.filter((word) => !atRisk.includes(word)).join("").length;
    if (state.length < promised) return `lost text: ${state.length} of ${promised} characters are there`;
  },
});
