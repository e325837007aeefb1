// Reports once a second what a page plays: the mark in each picture that a user could see, and a little of each sound.

/** @param {number} hertz The tone of this device's microphone. */
function watchCall(hertz) {
  /** Elements that have been given a stream or a file, wherever they are. @type {Set<any>} */
  const players = new Set();
  /** @type {Set<MediaStreamAudioSourceNode>} */
  const audioNodes = new Set();
  const { get, set } = /** @type {any} */ (Object.getOwnPropertyDescriptor(HTMLMediaElement.prototype, "srcObject"));
  Object.defineProperty(HTMLMediaElement.prototype, "srcObject", { get, set(stream) { set.call(this, stream); players[stream ? "add" : "delete"](this); } });
  const { connect, disconnect } = MediaStreamAudioSourceNode.prototype;
  Object.assign(MediaStreamAudioSourceNode.prototype, {
    /** @this {any} @param {any[]} parameters */
    connect(...parameters) {
      // One that only feeds a level meter plays nothing.
      if (!(parameters[0] instanceof AnalyserNode)) audioNodes.add(this);
      return Reflect.apply(connect, this, parameters);
    },
    /** @this {any} @param {any[]} parameters */
    disconnect(...parameters) {
      audioNodes.delete(this);
      return Reflect.apply(disconnect, this, parameters);
    },
  });

  // The tone does not come through the browser's own microphone. Noise suppression would remove it, and Chromium ends a
  // microphone whose first second of sound takes over 12 s, as it does when a device falls asleep at that moment.
  const devices = globalThis.MediaDevices?.prototype ?? {};
  const { getUserMedia } = devices;
  devices.getUserMedia = async function (wanted) {
    const stream = await getUserMedia.call(this, wanted);
    for (const microphone of stream.getAudioTracks()) {
      const context = new AudioContext({ sampleRate: 48000 });
      const [tone, out] = [new OscillatorNode(context, { frequency: hertz }), new MediaStreamAudioDestinationNode(context, { channelCount: 1 })];
      tone.connect(new GainNode(context, { gain: 0.5 })).connect(out);
      tone.start();
      const [[track], settings] = [out.stream.getTracks(), microphone.getSettings()];
      Object.defineProperty(track, "label", { value: microphone.label });
      stream.addTrack(Object.assign(track, { getSettings: () => settings, applyConstraints: async () => {} }));
      stream.removeTrack(microphone);
      microphone.stop();
    }
    return stream;
  };

  /** The last few pieces of each track's sound. @type {WeakMap<MediaStreamTrack, { rate: number, samples: Float32Array }[]>} */
  const recent = new WeakMap();
  /** @param {MediaStreamTrack} track */
  async function listen(track) {
    recent.set(track, []);
    for await (const data of new (Reflect.get(window, "MediaStreamTrackProcessor"))({ track }).readable) {
      const samples = new Float32Array(data.numberOfFrames);
      data.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
      recent.set(track, [...(recent.get(track) ?? []).slice(-2), { rate: data.sampleRate, samples }]);
      data.close();
    }
  }
  /** @param {MediaStreamTrack} track */
  function takeSound(track) {
    if (!recent.has(track)) listen(track);
    const pieces = recent.get(track)?.splice(0) ?? [];
    return pieces.map(({ rate, samples }) => [rate, new Uint8Array(Int16Array.from(samples, (sample) => sample * 32767).buffer).toBase64()]);
  }

  /** By the bits of their sender. @type {Map<number, { mark: number, canvas: HTMLCanvasElement }>} */
  const lastFrames = new Map();
  /** @param {HTMLVideoElement} video */
  function takeMark(video) {
    const mark = readMark(video, video.videoWidth, video.videoHeight);
    const canvas = lastFrames.get(mark & 63)?.canvas ?? Object.assign(document.createElement("canvas"), { width: 160, height: 90 });
    if (!mark) return mark;
    lastFrames.set(mark & 63, { mark, canvas });
    canvas.getContext("2d", { willReadFrequently: true })?.drawImage(video, 0, 0, 160, 90);
    return mark;
  }

  const findPlaying = () => [...new Set([...players, ...document.querySelectorAll("video")])].filter((player) => !player.paused);
  // Chromium pauses a frozen page's players for good. It never chooses to freeze a call, so no app need expect that.
  addEventListener("freeze", () => {
    const interrupted = findPlaying();
    addEventListener("resume", () => interrupted.forEach((player) => player.play().catch(() => {})), { capture: true, once: true });
  }, true);

  setInterval(() => {
    const playing = findPlaying();
    const seen = playing.filter((player) => player.videoWidth && player.checkVisibility({ visibilityProperty: true }));
    const heard = playing.filter((player) => !player.muted && player.volume > 0).map((player) => player.srcObject);
    const streams = [...heard, ...[...audioNodes].filter((node) => node.context.state === "running").map((node) => node.mediaStream)];
    const tracks = streams.flatMap((stream) => stream?.getAudioTracks?.() ?? []).filter((track) => track.readyState === "live");
    crosswireReport(`call ${JSON.stringify({ marks: seen.map(takeMark), sounds: tracks.flatMap(takeSound) })}`);
  }, 1000);
  const pictures = () => [...lastFrames.values()].map(({ mark, canvas }) => [mark, canvas.toDataURL().split(",")[1]]);
  Object.defineProperty(window, "crosswireLastFrames", { value: pictures });
}
