// A remote control for the browser's own RTCPeerConnection. See protocol.rs for the messages.

/** @typedef {MediaPeer & { channels: Map<string, RTCDataChannel>, queue: Promise<void> }} Peer */

/**
 * @param {(event: object) => void} report
 * @returns {(command: any) => void}
 */
function crosswireEngine(report) {
  /** @type {Map<number, Peer>} */
  const peers = new Map();

  /** @param {number} pc @param {Peer} peer @param {RTCDataChannel} channel @param {string | null} first */
  function watch(pc, peer, channel, first) {
    const { label, ordered, maxRetransmits, maxPacketLifeTime } = channel;
    peer.channels.set(label, channel);
    channel.binaryType = "arraybuffer";
    const opened = () => {
      if (first !== null) channel.send(first);
      report({ event: "open", pc, label, ordered, max_retransmits: maxRetransmits, max_packet_life_time: maxPacketLifeTime });
    };
    // Now and then Chromium takes an incoming channel back to `connecting`, and then opens it again.
    channel.addEventListener("open", opened, { once: true });
    channel.onclose = () => report({ event: "closed", pc, label });
    channel.onmessage = ({ data }) => {
      const payload = typeof data === "string" ? { text: data } : { base64: new Uint8Array(data).toBase64() };
      report({ event: "message", pc, label, ...payload });
    };
  }

  /** @param {number} pc @param {RTCIceServer[]} iceServers @param {string} codec @returns {Peer} */
  function create(pc, iceServers, codec) {
    const connection = new RTCPeerConnection({ iceServers, bundlePolicy: codec ? "max-bundle" : "balanced" });
    const peer = { connection, codec, sections: [], stops: [], channels: new Map(), queue: Promise.resolve() };
    connection.onicecandidate = ({ candidate }) => report({ event: "candidate", pc, candidate });
    connection.oniceconnectionstatechange = () => report({ event: "ice", pc, state: connection.iceConnectionState });
    connection.onconnectionstatechange = () => report({ event: "state", pc, state: connection.connectionState });
    connection.ondatachannel = ({ channel }) => watch(pc, peer, channel, null);
    return peer;
  }

  /** @param {number} pc @param {RTCPeerConnection} connection @param {RTCSessionDescriptionInit} description */
  async function describe(pc, connection, description) {
    await connection.setLocalDescription(description);
    report({ event: "description", pc, kind: description.type, sdp: description.sdp });
  }

  /** @param {number} pc @param {RTCPeerConnection} connection */
  async function reportPath(pc, connection) {
    /** @type {Map<string, any>} */
    const stats = new Map(await connection.getStats());
    const all = [...stats.values()];
    const pair = stats.get(all.find((entry) => entry.selectedCandidatePairId)?.selectedCandidatePairId) ?? all.find((entry) => entry.selected);
    if (!pair) throw new Error("no pair is selected");
    report({ event: "path", pc, local: stats.get(pair.localCandidateId).candidateType, remote: stats.get(pair.remoteCandidateId).candidateType });
  }

  /** @param {Peer} peer @param {any} command */
  async function obey(peer, command) {
    const { connection } = peer;
    const { pc, label } = command;
    const channel = /** @type {RTCDataChannel} */ (peer.channels.get(label));
    const arrange = async () => {
      await arrangeSections(peer, (fields) => peers.has(pc) && report({ pc, ...fields }));
      await Promise.all([...peers.values()].map(relaySections));
    };
    switch (command.op) {
      case "add_section":
      case "relay":
      case "play":
      case "receive":
        noteMediaCommand(peer, command, peers.get(command.from));
        return arrange();
      case "channel":
        return watch(pc, peer, connection.createDataChannel(label, {
          ordered: command.ordered,
          maxRetransmits: command.max_retransmits ?? undefined,
          maxPacketLifeTime: command.max_packet_life_time ?? undefined,
          negotiated: command.negotiated !== null,
          id: command.negotiated ?? undefined,
        }), command.first_message);
      case "offer":
        return describe(pc, connection, await connection.createOffer({ iceRestart: command.ice_restart }));
      case "accept":
        await connection.setRemoteDescription({ type: command.kind, sdp: command.sdp });
        await arrange();
        return command.kind === "offer" ? describe(pc, connection, await connection.createAnswer()) : undefined;
      case "candidate":
        return connection.addIceCandidate(command.candidate ?? undefined);
      case "rollback":
        return connection.setLocalDescription({ type: "rollback" });
      case "close_channel":
        return channel.close();
      case "send":
        if (channel.readyState === "connecting") await new Promise((opened) => channel.addEventListener("open", opened));
        if (channel.bufferedAmount > 1 << 20) await new Promise((drained) => (channel.onbufferedamountlow = drained));
        return channel.send(command.text ?? Uint8Array.fromBase64(command.base64));
      case "path":
        return reportPath(pc, connection);
    }
  }

  return (command) => {
    const { pc } = command;
    const fail = (/** @type {unknown} */ error) => report({ event: "error", pc, message: String(error) });
    try {
      if (command.op === "create") peers.set(pc, create(pc, command.ice_servers, command.video_codec));
      const peer = peers.get(pc);
      // At once, since a `send` ahead of it may wait for good.
      if (command.op === "close" && peer && peers.delete(pc)) {
        peer.connection.close();
        stopMedia(peer);
      } else if (peer) peer.queue = peer.queue.then(() => (peers.has(pc) ? obey(peer, command) : undefined)).catch(fail);
    } catch (error) {
      fail(error);
    }
  };
}
