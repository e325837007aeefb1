// Runs in Node: loads the user's driver, joins each device's browser with their Playwright, and answers the harness.

/** @type {any} */
const node = Reflect.get(globalThis, "process");
const [{ createRequire }, { Socket }, { relative }, { pathToFileURL }] = ["module", "net", "path", "url"].map((name) => node.getBuiltinModule(name));
const driverFile = node.argv[2];

function loadPlaywright() {
  const requireNearDriver = createRequire(driverFile);
  const isInstalled = (/** @type {string} */ name) => {
    try {
      return requireNearDriver.resolve(name);
    } catch {
      return false;
    }
  };
  const name = ["@playwright/test", "playwright", "playwright-core"].find(isInstalled);
  if (!name) throw new Error("a driver needs the project's own Playwright; run `npm install --save-dev playwright-core`");
  const playwright = requireNearDriver(name);
  // Helpers often group their actions in steps, which otherwise work only inside a test.
  if (playwright.test) playwright.test.step = (/** @type {string} */ _title, /** @type {Function} */ body) => body({});
  return playwright;
}

const loading = (async () => {
  const { chromium } = loadPlaywright();
  const exported = await import(pathToFileURL(driverFile).href);
  // That is how a module looks that was compiled to CommonJS.
  return { chromium, exports: instantiate(exported.default?.__esModule ? { ...exported.default } : exported) };
})();

/** @param {string} endpoint @param {string} base */
async function joinBrowser(endpoint, base) {
  const [context] = (await (await loading).chromium.connectOverCDP(endpoint)).contexts();
  // A joined browser takes no `baseURL`. Playwright's client and its server each read a copy of their own.
  for (const side of [context, context._connection.toImpl(context)]) side._options.baseURL = base;
  context.on("dialog", (/** @type {any} */ dialog) => dialog.page()?.listenerCount("dialog") || dialog.accept(dialog.defaultValue()).catch(() => {}));
  return context;
}

/** @param {any} context @param {string} target */
function findPage(context, target) {
  const isIt = async (/** @type {any} */ page) => {
    const session = await context.newCDPSession(page).catch(() => {});
    return (await session?.send("Target.getTargetInfo").finally(() => session.detach()))?.targetInfo.targetId === target;
  };
  return new Promise((resolve) => {
    const consider = async (/** @type {any} */ candidate) => (await isIt(candidate)) && (context.off("page", consider), resolve(candidate));
    context.on("page", consider).pages().forEach(consider);
  });
}

/** Browsers and pages, by endpoint and by target. @type {Record<string, any>} */
const joined = {};

/** @param {any} request */
async function answerHarness(request) {
  const { exports } = await loading;
  const context = await (joined[request.endpoint] ??= joinBrowser(request.endpoint, request.base));
  const page = await (joined[request.target] ??= findPage(context, request.target));
  const showsNoApp = !page.url().startsWith("http") && !["init", "exports"].includes(request.hook);
  return showsNoApp ? { result: false } : answerRequest(exports, request, { page, context });
}

/**
 * The error's message, with the places in the user's own files that led to it.
 * @param {any} error
 */
function describeError(error) {
  const frames = String(error?.stack).split("\n").filter((line) => /^\s+at .*\//.test(line) && !/node_modules|node:|crosswire-driver/.test(line));
  const places = frames.map((line) => decodeURI(line).replace(/(?:file:\/\/)?(\/[^()?]*?)(?:\?[^:]*)?(?=:\d+:\d+)/, (_, file) => relative(node.cwd(), file)));
  const message = String(error?.message ?? error).split("\n").slice(0, 16).join("\n").trimEnd();
  const [first, ...rest] = node.getBuiltinModule("util").stripVTControlCharacters(message).split("\n");
  const hasLeft = /Execution context was destroyed|Target crashed|has been closed/.test(message);
  return { thrown: [first, ...places.slice(0, 4), ...rest].join("\n").toWellFormed(), hasLeft, isTimeOut: /Timeout \d+ms exceeded|Timeout: +\d+ms|Timed out \d+ms|net::ERR_/.test(message) };
}

node.on("unhandledRejection", (/** @type {any} */ error) => console.error(describeError(error).thrown));
const [fromHarness, toHarness] = [3, 4].map((fd) => new Socket({ fd, readable: fd === 3, writable: fd === 4 }));
let unfinished = "";
fromHarness.setEncoding("utf8").on("end", () => node.exit());
fromHarness.on("data", (/** @type {string} */ chunk) => {
  const messages = chunk.split("\0");
  messages[0] = unfinished + messages[0];
  unfinished = messages.pop() ?? "";
  for (const { id, params } of messages.map((message) => JSON.parse(message))) {
    answerHarness(params).catch(describeError).then((result) => toHarness.write(`${JSON.stringify({ id, result })}\0`));
  }
});
