// The audio and video half of the browser's remote control.

/** @typedef {{ hertz: number, marks: number[] }} TestSignal */
/** @typedef {{ signal?: TestSignal | null, sent?: TestSignal | null, stop?: () => void, receives?: boolean, isLarge?: boolean, isWatched?: boolean, sink?: HTMLMediaElement }} Section */
/** @typedef {{ connection: RTCPeerConnection, codec: string, sections: Section[], relayFrom?: MediaPeer, stops: (() => void)[] }} MediaPeer */

/** @type {AudioContext | undefined} */
let soundContext;
const sound = () => (soundContext ??= new AudioContext({ sampleRate: 48000 }));

/** @param {string} kind @param {TestSignal} signal @param {Section} section */
function makeTrack(kind, { hertz, marks }, section) {
  if (kind === "audio") {
    const [tone, out] = [new OscillatorNode(sound(), { frequency: hertz }), new MediaStreamAudioDestinationNode(sound(), { channelCount: 1 })];
    tone.connect(new GainNode(sound(), { gain: 0.5 })).connect(out);
    tone.start();
    section.stop = () => tone.stop();
    return out.stream.getTracks()[0];
  }
  // A browser sends two layers only of a large picture.
  const canvas = Object.assign(document.createElement("canvas"), section.isLarge ? { width: 640, height: 360 } : { width: 160, height: 90 });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  let number = 0;
  const timer = setInterval(() => drawMark(pen, marks[number++ % marks.length]), 100);
  section.stop = () => clearInterval(timer);
  return canvas.captureStream().getTracks()[0];
}

/** A remote track is decoded only while an element plays it. @param {MediaStreamTrack} track */
function playTrack(track) {
  const element = Object.assign(document.createElement("video"), { srcObject: new MediaStream([track]), muted: true });
  element.play().catch(() => {});
  return element;
}

/** @param {MediaStreamTrack} track @param {MediaPeer} peer @param {(fields: object) => void} report */
async function watchTrack(track, peer, report) {
  const Processor = Reflect.get(globalThis, "MediaStreamTrackProcessor");
  if (track.kind === "audio") {
    const [input, tap] = [sound().createMediaStreamSource(new MediaStream([track])), sound().createScriptProcessor(8192, 1, 1)];
    tap.onaudioprocess = ({ inputBuffer }) => {
      const samples = Int16Array.from(inputBuffer.getChannelData(0), (sample) => sample * 32767);
      report({ event: "sound", base64: new Uint8Array(samples.buffer).toBase64() });
    };
    input.connect(tap).connect(sound().destination);
    peer.stops.push(() => (input.disconnect(), tap.disconnect()));
  } else {
    for await (const frame of new Processor({ track, maxBufferSize: 30 }).readable) {
      report({ event: "frame", mark: readMark(frame, frame.displayWidth, frame.displayHeight), width: frame.displayWidth });
      frame.close();
    }
  }
}

/** @param {string} kind @param {string} videoCodec */
function codecsFor(kind, videoCodec) {
  const names = kind === "audio" ? ["audio/opus"] : [`video/${videoCodec}`, "video/rtx"];
  const isUsualProfile = (line = "") => !/profile-id=[1-9]|profile=[1-9]|packetization-mode=0|profile-level-id=(?!42e0)/.test(line);
  const all = RTCRtpReceiver.getCapabilities(kind)?.codecs ?? [];
  const wanted = all.filter(({ mimeType, sdpFmtpLine }) => names.includes(mimeType) && isUsualProfile(sdpFmtpLine));
  if (!navigator.userAgent.includes("Firefox")) return wanted;
  // It would still offer feedback for the codecs that are left out, and Chromium refuses that.
  return wanted[0] === all[0] ? null : [...new Set([...wanted, ...all])];
}

/**
 * Brings each section into line with the commands so far.
 * @param {MediaPeer} peer @param {(fields: object) => void} report
 */
async function arrangeSections(peer, report) {
  for (const [number, transceiver] of peer.connection.getTransceivers().entries()) {
    const [section, { sender, receiver }] = [(peer.sections[number] ??= {}), transceiver];
    transceiver.direction = section.receives === false ? "sendonly" : section.signal === null ? "recvonly" : "sendrecv";
    const codecs = codecsFor(receiver.track.kind, peer.codec);
    if (codecs) transceiver.setCodecPreferences(codecs);
    if (receiver.track.kind === "audio") section.sink ??= playTrack(receiver.track);
    if (section.signal === section.sent) continue;
    section.stop?.();
    section.sent = section.signal;
    await sender.replaceTrack(section.signal ? makeTrack(receiver.track.kind, section.signal, section) : null);
    if (!section.isWatched) watchTrack(receiver.track, peer, (fields) => report({ section: number, ...fields }));
    section.isWatched = true;
  }
}

/** A section may come to either connection first. @param {MediaPeer} peer */
async function relaySections({ connection, relayFrom }) {
  for (const [number, { receiver }] of relayFrom?.connection.getTransceivers().entries() ?? []) {
    if (connection.signalingState !== "closed") await connection.getTransceivers()[number]?.sender.replaceTrack(receiver.track);
  }
}

/** @param {MediaPeer} peer @param {any} command @param {MediaPeer | undefined} from */
function noteMediaCommand(peer, { op, kind, simulcast, section, signal, wanted }, from) {
  if (op === "relay") peer.relayFrom = from;
  if (op === "play") (peer.sections[section] ??= {}).signal = signal;
  if (op === "receive") peer.sections[section].receives = wanted;
  if (op !== "add_section") return;
  (peer.sections[peer.connection.getTransceivers().length] ??= {}).isLarge = simulcast;
  const layers = [{ rid: "low", scaleResolutionDownBy: 2 }, { rid: "high", scaleResolutionDownBy: 1 }];
  peer.connection.addTransceiver(kind, { streams: [new MediaStream()], sendEncodings: simulcast ? layers : undefined });
}

/** @param {MediaPeer} peer */
function stopMedia({ sections, stops }) {
  [...stops, ...sections.map((section) => section.stop)].forEach((stop) => stop?.());
}
