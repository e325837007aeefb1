// node-datachannel (libdatachannel) as a Crosswire engine. See docs/engine-protocol.md.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { PeerConnection } from "node-datachannel";

const BUFFER_LIMIT = 1 << 20;
const peers = new Map();
const emit = (event) => process.stdout.write(`${JSON.stringify(event)}\n`);

function iceServer({ urls: [url], username, credential }) {
  const [, scheme, hostname, port, transport] = /^(\w+):(.+):(\d+)(?:\?transport=(\w+))?$/.exec(url);
  const relayType = transport === "tcp" ? "TurnTcp" : "TurnUdp";
  return scheme === "stun" ? url : { hostname, port: Number(port), username, password: credential, relayType };
}

class Peer {
  channels = new Map();
  queue = Promise.resolve();

  constructor({ pc, ice_servers }) {
    this.emit = (event, fields) => emit({ event, pc, ...fields });
    this.connection = new PeerConnection(`pc${pc}`, { iceServers: ice_servers.map(iceServer), disableAutoNegotiation: true });
    this.connection.onLocalDescription((sdp, kind) => this.emit("description", { kind, sdp }));
    this.connection.onLocalCandidate((line, sdpMid) => this.emit("candidate", { candidate: { candidate: line.replace(/^a=/, ""), sdpMid } }));
    this.connection.onGatheringStateChange((state) => state === "complete" && this.emit("candidate", { candidate: null }));
    this.connection.onIceStateChange((state) => this.emit("ice", { state }));
    this.connection.onStateChange((state) => this.emit("state", { state }));
    this.connection.onDataChannel((channel) => this.watch(channel, null));
  }

  // The library can't tell a channel's settings, so `open` goes without them.
  watch(channel, firstMessage) {
    const label = channel.getLabel();
    this.channels.set(label, channel);
    channel.onOpen(() => {
      if (firstMessage !== null) channel.sendMessage(firstMessage);
      this.emit("open", { label });
    });
    channel.onClosed(() => this.emit("closed", { label }));
    channel.onMessage((data) => {
      const payload = typeof data === "string" ? { text: data } : { base64: Buffer.from(data).toString("base64") };
      this.emit("message", { label, ...payload });
    });
  }

  async send(channel, { text, base64 }) {
    if (channel.bufferedAmount() > BUFFER_LIMIT) await new Promise((drained) => channel.onBufferedAmountLow(drained));
    if (text === undefined) channel.sendMessageBinary(Buffer.from(base64, "base64"));
    else channel.sendMessage(text);
  }

  obey(command) {
    const { connection } = this;
    switch (command.op) {
      case "channel": {
        const options = { unordered: !command.ordered };
        if (command.max_retransmits !== null) options.maxRetransmits = command.max_retransmits;
        if (command.max_packet_life_time !== null) options.maxPacketLifeTime = command.max_packet_life_time;
        if (command.negotiated !== null) Object.assign(options, { negotiated: true, id: command.negotiated });
        return this.watch(connection.createDataChannel(command.label, options), command.first_message);
      }
      case "offer":
        return connection.setLocalDescription("offer");
      case "accept":
        connection.setRemoteDescription(command.sdp, command.kind);
        return command.kind === "offer" && connection.setLocalDescription("answer");
      case "candidate":
        // The library has no notion of an end marker.
        return command.candidate?.candidate && connection.addRemoteCandidate(command.candidate.candidate, command.candidate.sdpMid);
      case "send":
        return this.send(this.channels.get(command.label), command);
      case "close_channel":
        return this.channels.get(command.label).close();
      case "path": {
        const { local, remote } = connection.getSelectedCandidatePair();
        return this.emit("path", { local: local.type, remote: remote.type });
      }
      case "close":
        peers.delete(command.pc);
        return connection.close();
    }
  }
}

const { version } = createRequire(import.meta.url)("./node_modules/node-datachannel/package.json");
emit({ event: "hello", protocol: 1, version, capabilities: ["stun", "turn", "ipv6", "partial-reliability", "negotiated", "path"] });
for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  if (command.op === "create") peers.set(command.pc, new Peer(command));
  const peer = peers.get(command.pc);
  peer.queue = peer.queue.then(() => peer.obey(command)).catch((error) => peer.emit("error", { message: String(error) }));
}
process.exit();
