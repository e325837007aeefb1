import { getDownloadUrl } from "@puppeteer/browsers";
import { PUPPETEER_REVISIONS } from "puppeteer-core/internal/revisions.js";

console.log(getDownloadUrl("chrome-headless-shell", "linux", PUPPETEER_REVISIONS["chrome-headless-shell"]).href);
