// Runs first in a device's top frame: reports what faults do to the page, and calls the hooks.

/** @typedef {Record<string, ((argument?: any) => unknown) | undefined>} Hooks */

/**
 * Like `JSON.stringify`, but refuses what that would silently turn into `{}`: two different maps
 * must not pass for equal.
 * @param {unknown} value
 */
function toJson(value) {
  return JSON.stringify(value, (key, inner) => {
    if (typeof inner === "string") return inner.toWellFormed();
    const kind = Object.prototype.toString.call(inner).slice(8, -1);
    if (inner === null || typeof inner !== "object" || kind === "Object" || kind === "Array" || Object.keys(inner).length) return inner;
    if (ArrayBuffer.isView(inner) && kind !== "DataView") return [];
    throw new TypeError(`it returned a ${kind}${key && ` in "${key}"`}, which is not JSON; convert it to an array or a plain object`);
  });
}

/**
 * @param {string} device
 * @param {(done: (hooks: Hooks) => void) => Promise<void>} loadHooks Runs the user's module.
 */
function preparePage(device, loadHooks) {
  if (window !== top) return;
  const report = crosswireReport;
  document.addEventListener("visibilitychange", () => report(document.visibilityState), true);
  for (const change of ["freeze", "resume"]) document.addEventListener(change, () => report(change), true);
  addEventListener("pagehide", () => report("pagehide"), true);
  addEventListener("error", ({ target }) => target instanceof HTMLScriptElement && report("script failed"), true);
  if (!location.protocol.startsWith("http")) return;

  // A freeze closes Vite's hot-reload socket too, and Vite would then reload the page and heal its bugs.
  window.WebSocket = new Proxy(WebSocket, {
    construct(original, parameters, subclass) {
      const socket = Reflect.construct(original, parameters, subclass);
      if (String(parameters[1]) === "vite-hmr") socket.addEventListener("close", (/** @type {Event} */ event) => event.stopImmediatePropagation());
      return socket;
    },
  });

  /** @type {Hooks} */
  let hooks = {};
  /** @type {unknown} */
  let initialised;
  // Through a callback, because after an `await` the app's first script would already have run.
  const loaded = loadHooks((exported) => {
    hooks = exported;
    initialised = hooks.init?.({ device });
  }).then(() => initialised);

  /** @param {string} name @param {any} argument */
  const call = async (name, argument) => {
    await loaded;
    if (name === "init") return undefined;
    if (name === "ready") return toJson(!hooks.ready || Boolean(await hooks.ready()));
    if (name === "state" && hooks.ready && !(await hooks.ready())) return false;
    if (name === "act") argument.random = seededRandom(argument.random, "");
    return toJson(await hooks[name]?.(argument));
  };
  Object.defineProperty(window, "crosswireHook", { value: call });
}
