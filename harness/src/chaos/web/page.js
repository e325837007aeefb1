// Runs first in a device's top frame: reports what faults do to the page, and calls the hooks.

/** @typedef {Record<string, any>} Exports */

/**
 * The names of an object's members, with those of its class.
 * @param {any} holder
 * @returns {string[]}
 */
function memberNames(holder) {
  const isOwn = holder === Object(holder) && holder !== Object.prototype && holder !== Function.prototype;
  return isOwn ? [...Object.getOwnPropertyNames(holder), ...memberNames(Object.getPrototypeOf(holder))] : [];
}

/**
 * Each export, and each member of one, for the driver to check.
 * @param {Exports} exports
 */
function describeExports(exports) {
  return Object.entries(exports).flatMap(([holder, value]) => {
    const members = holder === "default" ? memberNames(value) : ["check"];
    const isFunction = (/** @type {string} */ name) => [value, value?.prototype].some((owner) => !["caller", "arguments"].includes(name) && /^(.{0,6}|in.{6,8})$/i.test(name) && typeof owner?.[name] === "function");
    return [{ name: holder, is_function: typeof value === "function" }, ...members.map((name) => ({ name, holder, is_function: isFunction(name) }))];
  });
}

/** @param {unknown} result What `check` returned. */
function complaintIn(result) {
  if (result === undefined || result === null || result === true || result === "") return undefined;
  return (typeof result === "string" ? result : `check() returned ${typeof result === "object" ? toJson(result, false) : String(result)}`).toWellFormed();
}

/**
 * @param {string} device
 * @param {(done: (exports: Exports) => void) => Promise<void>} loadHooks Runs the user's module.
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

  /** @type {Set<WeakRef<RTCPeerConnection>>} */
  const peers = new Set();
  window.RTCPeerConnection = new Proxy(RTCPeerConnection, {
    construct(original, parameters, subclass) {
      const peer = Reflect.construct(original, parameters, subclass);
      peers.add(new WeakRef(peer));
      report("peer connection");
      return peer;
    },
  });

  /** @type {Exports} */
  let exports = {};
  /** @param {string} name @returns {((argument?: any) => unknown) | undefined} */
  const hook = (name) => {
    const holder = [exports, exports.default].find((candidate) => typeof candidate?.[name] === "function");
    return holder?.[name].bind(holder);
  };
  /** @type {unknown} */
  let initialised;
  // Through a callback, because after an `await` the app's first script would already have run.
  const loaded = loadHooks((exported) => {
    const isClass = typeof exported.default?.prototype?.act === "function";
    exports = isClass ? { ...exported, default: new exported.default() } : exported;
    initialised = hook("init")?.({ device });
  }).then(() => initialised);

  /** @param {string} name @param {any} argument */
  const call = async (name, argument) => {
    await loaded;
    if (name === "init") return undefined;
    if (name === "peers") return [...peers].filter((peer) => peer.deref()?.connectionState === "connected").length;
    if (name === "exports") return JSON.stringify(describeExports(exports));
    if (name === "check") return complaintIn(await hook(name)?.(fromJson(argument)));
    if (name === "ready" || name === "state" || name === "invariant") {
      const isReady = Boolean(await (hook("ready") ?? (() => true))());
      if (name === "ready" || !isReady) return name === "ready" && String(isReady);
    }
    if (name === "invariant") {
      const complaint = await hook(name)?.({ state: await hook("state")?.(), device });
      return typeof complaint === "string" && complaint !== "" && complaint.toWellFormed();
    }
    if (name === "act") argument.random = seededRandom(argument.random, "");
    // What an act returns matters only to `check`.
    return toJson(await hook(name)?.(argument), name === "state" || (name === "act" && Boolean(hook("check"))));
  };
  Object.defineProperty(window, "crosswireHook", { value: call });
}
