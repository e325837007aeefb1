// Runs first in every frame and worker of a device.

/**
 * What tells this document from the others that get the same seed.
 * @param {boolean} isTab Whether the seed was made for one load of the device's tab.
 */
function documentSalt(isTab) {
  const address = location.protocol === "blob:" ? "" : location.href;
  if (isTab && window === top) return address;
  /** @type {any} */
  let highest = window;
  while (highest.frameElement) highest = highest.parent;
  const count = Symbol.for("crosswire frames");
  Object.defineProperty(highest, count, { value: (highest[count] ?? 0) + 1, configurable: true });
  if (highest !== window) return `${address} ${highest[count]} ${highest === top && isTab ? "" : Date.now()}`;
  // Nothing that outlives this document is within its reach, so its place and the time have to do.
  const places = [];
  for (let frame = /** @type {Window} */ (window); frame !== top; frame = frame.parent) places.push(Array.prototype.indexOf.call(frame.parent, frame));
  return `${address} ${places} ${Date.now()}`;
}

/** @param {{ seed: number[], portable: boolean, isTab: boolean, skew: number }} settings */
function prepareScope({ seed, portable, isTab, skew }) {
  // The frames of one page share a seed. A worker has its own, and crashes if asked for its address this early.
  replaceRandomness(seededRandom(seed, "document" in globalThis ? documentSalt(isTab) : ""));
  if (skew) skewDate(skew);
  // A replay must see the same, wherever it runs and however many runs share the machine.
  if ("navigator" in globalThis) Object.defineProperty(Object.getPrototypeOf(navigator), "hardwareConcurrency", { get: () => 4 });
  if (!portable) return;

  // A portable lab can't stop UDP, so it must know who uses it, and keep it on loopback.
  const scope = /** @type {any} */ (globalThis);
  if (scope.WebTransport) {
    scope.WebTransport = class extends WebTransport {
      /** @param {string | URL} url @param {WebTransportOptions} [options] */
      constructor(url, options) {
        crosswireReport("uses WebTransport");
        super(url, options);
      }
    };
  }
  if (scope.RTCPeerConnection) {
    const isLoopback = (/** @type {string} */ line) => !line.includes("candidate:") || / (127\.0\.0\.1|::1) /.test(line);
    scope.RTCPeerConnection = class extends RTCPeerConnection {
      /** @param {RTCConfiguration} [configuration] */
      constructor(configuration) {
        crosswireReport("uses WebRTC");
        super({ ...configuration, iceServers: [] });
        this.addEventListener("icecandidate", (event) => isLoopback(event.candidate?.candidate ?? "") || event.stopImmediatePropagation());
      }

      /** @param {RTCConfiguration} [configuration] */
      setConfiguration(configuration) {
        super.setConfiguration({ ...configuration, iceServers: [] });
      }

      /** @param {RTCSessionDescriptionInit} description */
      setRemoteDescription({ type, sdp }) {
        return super.setRemoteDescription({ type, sdp: sdp?.split("\n").filter(isLoopback).join("\n") });
      }
    };
  }
}
