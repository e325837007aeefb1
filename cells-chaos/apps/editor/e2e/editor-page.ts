import { expect, type Locator, type Page } from "@playwright/test";

/** The page object that the Playwright test and the chaos driver share. */
export class EditorPage {
  readonly editor: Locator;

  constructor(private readonly page: Page) {
    this.editor = page.locator("main").getByRole("textbox");
  }

  async signIn(name: string) {
    await this.page.goto("/");
    await this.page.getByLabel("Your name").fill(name);
    await this.page.getByRole("button", { name: "Sign in" }).click();
    await expect(this.page.getByRole("button", { name: "New document" })).toBeVisible();
  }

  /** Returns its address. */
  async newDocument() {
    await this.page.getByRole("button", { name: "New document" }).click();
    await expect(this.editor).toBeVisible();
    return this.page.url();
  }

  async typeAt(place: "Home" | "End", text: string) {
    await this.editor.press(`Control+${place}`);
    await this.page.keyboard.type(text);
  }

  async text() {
    return (await this.editor.allTextContents()).join("");
  }
}
