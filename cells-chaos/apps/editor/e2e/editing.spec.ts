import { expect, test } from "@playwright/test";
import { EditorPage } from "./editor-page";

test("what one user types, the other sees", async ({ page, browser }) => {
  const otherPage = await browser.newPage();
  const [writer, reader] = [new EditorPage(page), new EditorPage(otherPage)];
  await writer.signIn("A");
  await reader.signIn("B");
  await otherPage.goto(await writer.newDocument());
  await writer.typeAt("End", "hello");
  await expect(reader.editor).toHaveText("hello");
});
