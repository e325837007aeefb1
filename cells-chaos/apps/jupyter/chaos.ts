import { defineDriver } from "crosswire";

const EDITOR = ".jp-FileEditor .cm-content";

export default defineDriver({
  ready: ({ page }) => page.locator(EDITOR).isVisible(),

  async act({ page, device, step }) {
    // JupyterLab tells of a lost connection in a dialog, which takes the keyboard.
    if (await page.locator(".jp-Dialog").isVisible()) await page.keyboard.press("Escape");
    await page.locator(EDITOR).focus();
    await page.keyboard.insertText(`${device}${step};`);
  },

  // The editor also holds the other user's cursor, with their name.
  state: ({ page }) =>
    page.locator(EDITOR).evaluate((editor) => {
      const copy = editor.cloneNode(true) as Element;
      copy.querySelectorAll(".cm-widgetBuffer, [contenteditable=false]").forEach((widget) => widget.remove());
      return copy.textContent;
    }),
});
