// Runs first in every frame and worker of a device.

/** @param {{ seed: number[], portable: boolean }} settings */
function prepareScope({ seed, portable }) {
  // The frames of one page share a seed. A worker has its own, and crashes if asked for its address this early.
  const address = "document" in globalThis && location.protocol !== "blob:" ? location.href : "";
  replaceRandomness(seededRandom(seed, address));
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
