// A remote control for @moq/net and WebCodecs. `Moq` is the bundled library.

/** @typedef {{ timestamp_us: number, packet: string }} Frame */

const SAMPLE_RATE = 48_000;
const FRAME_SAMPLES = 960;

/** @type {{ url: string, fingerprint: string, broadcast: string, track: string, protocol: string | null, maxAge: number }} */
let settings;
/** @type {any} */
let connection;
/** @type {any} */
let audio;
/** @type {any} */
let openGroup;

/** @param {unknown} news */
const tell = (news) => crosswireReport(JSON.stringify(news));
/** @param {any} error @returns {string} */
const explain = (error) => error?.errors?.map(explain).join("; ") ?? String(error);

const media = {
  /** @param {typeof settings} given */
  async connect(given) {
    settings = given;
    const webtransport = { serverCertificateHashes: [{ value: given.fingerprint }], ...(given.protocol && { protocols: [given.protocol] }) };
    connection = await Moq.Connection.connect(new URL(given.url), { websocket: { enabled: false }, webtransport }).catch((/** @type {unknown} */ error) => {
      throw explain(error);
    });
    return [connection.version, connection.transport];
  },

  /** @param {{ samples: string, numberOfChannels: number }} given */
  async encode({ samples, numberOfChannels }) {
    /** @type {string[]} */
    const packets = [];
    /** @param {EncodedAudioChunk} chunk */
    const output = (chunk) => {
      const packet = new Uint8Array(chunk.byteLength);
      chunk.copyTo(packet);
      packets.push(packet.toHex());
    };
    const encoder = new AudioEncoder({ output, error: console.error });
    encoder.configure({ codec: "opus", sampleRate: SAMPLE_RATE, numberOfChannels });
    const data = Uint8Array.fromBase64(samples);
    const numberOfFrames = data.length / 2 / numberOfChannels;
    encoder.encode(new AudioData({ format: "s16", sampleRate: SAMPLE_RATE, numberOfChannels, numberOfFrames, timestamp: 0, data }));
    await encoder.flush();
    // Flushing adds a frame of padding.
    return packets.slice(0, numberOfFrames / FRAME_SAMPLES);
  },

  /** @param {{ packets: string[], numberOfChannels: number }} given */
  async decode({ packets, numberOfChannels }) {
    const result = { sample_rate: SAMPLE_RATE, channels: numberOfChannels, errors: 0 };
    /** @type {Int16Array<ArrayBuffer>[]} */
    const parts = [];
    /** @param {AudioData} data */
    const output = (data) => {
      Object.assign(result, { sample_rate: data.sampleRate, channels: data.numberOfChannels });
      const part = new Int16Array(data.numberOfFrames * data.numberOfChannels);
      data.copyTo(part, { planeIndex: 0, format: "s16" });
      parts.push(part);
      data.close();
    };
    const decoder = new AudioDecoder({ output, error: () => result.errors++ });
    decoder.configure({ codec: "opus", sampleRate: SAMPLE_RATE, numberOfChannels });
    packets.forEach((packet, at) => decoder.decode(new EncodedAudioChunk({ type: "key", timestamp: at * 20_000, data: Uint8Array.fromHex(packet) })));
    await decoder.flush().catch(() => (result.errors ||= 1));
    return { ...result, samples: (await new Blob(parts).bytes()).toBase64() };
  },

  /** @param {unknown} catalog */
  async announce(catalog) {
    const broadcast = new Moq.Broadcast.Producer();
    broadcast.createTrack("catalog.json", { latencyMax: settings.maxAge }).writeJson(catalog);
    audio = broadcast.createTrack(settings.track, { timescale: Moq.Time.Timescale.MICRO, latencyMax: settings.maxAge });
    audio.used.subscribe((/** @type {boolean} */ used) => used && tell("subscribed"));
    connection.publish(Moq.Path.from(settings.broadcast), broadcast);
    // Left alone, a request for another track would never be answered.
    (async () => {
      for (let request; (request = await broadcast.requested()); ) request.reject(new Error("not found"));
    })();
  },

  /** @param {{ sequence: number, frames: Frame[], last: boolean }} given */
  write({ sequence, frames, last }) {
    if (!openGroup) audio.writeGroup((openGroup = new Moq.Group.Producer(sequence)));
    for (const { timestamp_us, packet } of frames) {
      const payload = new Uint8Array([...Moq.Varint.encode(timestamp_us), ...Uint8Array.fromHex(packet)]);
      openGroup.writeFrame({ payload, timestamp: Moq.Time.Timestamp.fromMicros(timestamp_us) });
    }
    if (last) openGroup = void openGroup.close();
  },

  /** @param {boolean} fromStart */
  subscribe(fromStart) {
    let start = fromStart ? 0 : undefined;
    /** @param {any} broadcast */
    const listen = async (broadcast) => {
      let heard = false;
      try {
        tell({ catalog: await broadcast.subscribe("catalog.json").readJson() });
        // With no `startGroup`, the drafts that this library speaks start at the newest group. The age must be
        // there from the outset: until an update arrived, the relay would drop any group that a later one overtakes.
        const groups = broadcast.subscribe(settings.track, { ordered: true, latencyMax: settings.maxAge, startGroup: start });
        if (start !== undefined) tell("subscribed");
        for (let group; (group = await groups.recvGroup()); heard = true) {
          if (start === undefined) tell("subscribed");
          start = Math.max(start ?? 0, group.sequence);
          readGroup(group).catch(console.error);
        }
      } catch (error) {
        // A track that ends after it has flowed means that its publisher went; another may come.
        if (!heard) tell({ refused: explain(error) });
      }
    };
    const { active } = connection.announcedBroadcast(Moq.Path.from(settings.broadcast));
    active.subscribe((/** @type {unknown} */ broadcast) => broadcast && listen(broadcast));
    if (active.peek()) listen(active.peek());
  },
};

/** @param {any} group */
async function readGroup(group) {
  /** @type {Frame[]} */
  const frames = [];
  for (let frame; (frame = await group.readFrame()); ) {
    const [timestamp_us, packet] = Moq.Varint.decode(frame.payload);
    frames.push({ timestamp_us, packet: packet.toHex() });
  }
  tell({ group: { sequence: group.sequence, frames } });
}
