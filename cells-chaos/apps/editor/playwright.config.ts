import { defineConfig } from "@playwright/test";

export default defineConfig({
  testDir: "e2e",
  use: { baseURL: "http://localhost:8080", launchOptions: { executablePath: process.env.CHROMIUM } },
  webServer: { command: `"${process.execPath}" server.js`, port: 8080 },
});
