// Runs first in a device's top frame: reports what faults do to the page, and calls the hooks.

/**
 * @param {{ device: string, shared: string, isRecorded: boolean }} settings
 * @param {(done: (exports: Exports) => void) => Promise<void>} loadHooks Runs the user's module.
 */
function preparePage({ device, shared, isRecorded }, loadHooks) {
  if (window !== top) return;
  const report = crosswireReport;
  document.addEventListener("visibilitychange", () => report(document.visibilityState), true);
  for (const change of ["freeze", "resume"]) document.addEventListener(change, () => report(change), true);
  addEventListener("pagehide", () => report("pagehide"), true);
  addEventListener("error", ({ target }) => target instanceof HTMLScriptElement && report("script failed"), true);
  // A browser never tries a failed import again, so only a new load mends the page.
  const noteImport = (/** @type {any} */ { error, reason }) => /dynamically imported module|^Loading chunk /.test((error ?? reason)?.message) && report("import failed");
  for (const kind of ["error", "unhandledrejection"]) addEventListener(kind, noteImport);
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
      if (isRecorded) recordChannels(peer);
      return peer;
    },
  });

  /** @type {Exports} */
  let exports = {};
  /** @type {unknown} */
  let initialised;
  // Through a callback, because after an `await` the app's first script would already have run.
  const loaded = loadHooks((exported) => {
    exports = instantiate(exported);
    initialised = findHook(exports, "init")?.({ device, shared: fromJson(shared) });
  }).then(() => initialised);

  const call = async (/** @type {any} */ request) => (await loaded, request && answerRequest(exports, request, {}));
  Object.defineProperty(window, "crosswireHook", { value: call });
  Object.defineProperty(window, "crosswirePeers", { value: () => [...peers].filter((peer) => peer.deref()?.connectionState === "connected").length });
}
