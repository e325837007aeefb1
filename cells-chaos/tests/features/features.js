const next = (target, name) => new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));
const heard = async (target) => (await next(target, "message")).data;
const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
const names = (holder) => Object.getOwnPropertyNames(holder).filter((name) => !/^(crosswire|seat|slowSeat)/.test(name)).sort().join(" ");
const bytes = new TextEncoder().encode("crosswire");
const painted = () => {
  const canvas = add("canvas", { width: 32, height: 32 });
  canvas.getContext("2d").fillText("Ag", 4, 20);
  return canvas;
};
const drawn = (kind) => {
  const [gl, pixel] = [add("canvas").getContext(kind), new Uint8Array(4)];
  gl.clearColor(1, 0, 0, 1);
  gl.clear(gl.COLOR_BUFFER_BIT);
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, pixel);
  return pixel.join();
};
const observed = (Observer) => new Promise((resolve) => new Observer((entries) => resolve(entries.length)).observe(painted()));
const frameId = (src) => (add("iframe", { src }), heard(window));
const globals = names(window);

const features = {
  globals: () => globals,
  navigator: () => names(Navigator.prototype),
  document: () => names(Document.prototype),
  webgl: () => drawn("webgl"),
  webgl2: () => drawn("webgl2"),
  webgpu: async () => Boolean(await navigator.gpu.requestAdapter()),
  text: () => painted().getContext("2d").getImageData(0, 0, 32, 32).data.some(Boolean),
  offscreenCanvas: async () => (await new OffscreenCanvas(2, 2).getContext("2d").canvas.convertToBlob()).type,
  image: async () => (await createImageBitmap(await (await fetch(painted().toDataURL())).blob())).width,
  fonts: async () => (await document.fonts.ready).status,
  animationFrame: () => new Promise((resolve) => requestAnimationFrame(() => resolve(true))),
  idleCallback: () => new Promise((resolve) => requestIdleCallback(() => resolve(true))),
  scheduler: () => scheduler.postTask(() => true, { delay: 20 }),
  animation: async () => (await painted().animate({ opacity: 0 }, 50).finished).playState,
  viewTransition: () => document.startViewTransition(() => {}).finished,
  intersection: () => observed(IntersectionObserver),
  resize: () => observed(ResizeObserver),
  worker: () => heard(new Worker("worker.js")),
  moduleWorker: () => heard(new Worker("worker.js", { type: "module" })),
  blobWorker: () => heard(new Worker(URL.createObjectURL(new Blob(["postMessage(1)"])))),
  sharedWorker: () => new Promise((resolve) => (new SharedWorker("shared.js").port.onmessage = ({ data }) => resolve(data))),
  serviceWorker: async () => {
    await navigator.serviceWorker.register("service.js");
    (await navigator.serviceWorker.ready).active.postMessage("");
    return heard(navigator.serviceWorker);
  },
  audioWorklet: () => new AudioContext().audioWorklet.addModule("audio.js"),
  paintWorklet: () => CSS.paintWorklet.addModule("paint.js"),
  offlineAudio: async () => (await new OfflineAudioContext(1, 800, 8000).startRendering()).length,
  popUp: async () => {
    const popUp = open("child.html");
    const id = await heard(window);
    popUp.close();
    return id.length;
  },
  frames: async () => new Set([await frameId("child.html"), await frameId("child.html"), await frameId("http://127.0.0.1:8080/child.html")]).size,
  import: async () => (await import("./module.js")).default,
  webAssembly: async () => (await WebAssembly.compile(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0))).constructor.name,
  eventSource: () => heard(new EventSource("events")),
  beacon: () => navigator.sendBeacon("events"),
  broadcast: () => ((listening) => (new BroadcastChannel("all").postMessage(1), listening))(heard(new BroadcastChannel("all"))),
  cookies: async () => (await cookieStore.set("a", "b"), document.cookie),
  indexedDb: async () => (await next(indexedDB.open("db"), "success")).target.result.version,
  caches: async () => (await (await caches.open("files")).add("module.js"), (await caches.match("module.js")).status),
  files: async () => {
    const file = await (await navigator.storage.getDirectory()).getFileHandle("file", { create: true });
    await new Blob([bytes]).stream().pipeTo(await file.createWritable());
    return (await file.getFile()).text();
  },
  locks: () => navigator.locks.request("lock", (lock) => lock.mode),
  compression: async () => (await new Response(new Blob([bytes]).stream().pipeThrough(new CompressionStream("gzip"))).blob()).size,
  digest: async () => new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)).toHex(),
  keys: async () => (await crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, false, ["sign"])).publicKey.type,
  randomValues: () => [crypto.getRandomValues(new BigUint64Array(2)).length, /^[\da-f-]{14}4[\da-f-]{21}$/.test(crypto.randomUUID())],
  tooManyRandomValues: () => crypto.getRandomValues(new Uint8Array(65_537)),
  randomFloats: () => crypto.getRandomValues(new Float32Array(1)),
  webSocketClass: () => [WebSocket.name, WebSocket.OPEN, new (class extends WebSocket {})("ws://localhost:8080/") instanceof WebSocket],
  peerConnection: async () => {
    const connection = new RTCPeerConnection();
    connection.createDataChannel("data");
    return (await connection.createOffer()).sdp.includes("webrtc-datachannel");
  },
  recorder: () => MediaRecorder.isTypeSupported("video/webm;codecs=vp8"),
  codecs: async () => (await VideoEncoder.isConfigSupported({ codec: "vp8", width: 64, height: 64 })).supported,
  permissions: async () => (await navigator.permissions.query({ name: "geolocation" })).state,
  history: async () => (history.pushState(1, "", "#next"), history.back(), (await next(window, "popstate")).state),
  dialog: () => (add("dialog").showModal(), Boolean(document.querySelector(":modal"))),
  intl: () => new Intl.NumberFormat("de").format(1234.5),
  surroundings: () => [isSecureContext, navigator.cookieEnabled, document.visibilityState, innerWidth > 0],
};

async function tryFeatures() {
  const outcomes = {};
  for (const [name, feature] of Object.entries(features)) {
    const silence = new Promise((resolve) => setTimeout(resolve, 20_000, "no answer"));
    outcomes[name] = await Promise.race([Promise.try(feature), silence]).then(String, (error) => `threw ${error.name}`);
  }
  return outcomes;
}
if (location.hash === "#print") tryFeatures().then((outcomes) => console.log(`<outcomes>${JSON.stringify(outcomes)}</outcomes>`));
