// Reports what a page sends and receives on data channels, which the links see only encrypted.

/** @param {RTCPeerConnection} peer */
function recordChannels(peer) {
  /** @param {string} way @param {RTCDataChannel} channel @param {any} data */
  async function report(way, { label }, data) {
    const bytes = await new Blob([data]).bytes();
    crosswireReport(`channel ${JSON.stringify({ way, label: label.toWellFormed(), bytes: [...bytes.subarray(0, 2000)] })}`);
  }
  /** @param {RTCDataChannel} channel */
  function watch(channel) {
    const send = channel.send.bind(channel);
    channel.send = (/** @type {any} */ data) => (send(data), void report("sent", channel, data));
    channel.addEventListener("message", ({ data }) => report("received", channel, data));
    return channel;
  }
  const create = peer.createDataChannel.bind(peer);
  peer.createDataChannel = (...parameters) => watch(create(...parameters));
  peer.addEventListener("datachannel", ({ channel }) => watch(channel));
}
