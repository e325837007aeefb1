// One connection publishes the camera, and one more for each other member plays theirs. After any trouble it joins anew.

const bug = new URLSearchParams(location.search).get("bug");
const camera = await navigator.mediaDevices.getUserMedia({ video: true, audio: true });
let seatsTaken = 0;

function join() {
  const socket = new WebSocket("ws://localhost:8188", "janus-protocol");
  /** @type {Map<string, (reply: any) => void>} */
  const waiting = new Map();
  /** By the id of a member. @type {Map<number, { connection: RTCPeerConnection, video: HTMLVideoElement }>} */
  const tiles = new Map();
  const publisher = new RTCPeerConnection();
  /** @type {number | undefined} */
  let session;
  let [silentTicks, brokenTicks] = [0, 0];

  /** @param {string} janus @param {object} fields @returns {Promise<any>} */
  function ask(janus, fields = {}) {
    const transaction = crypto.randomUUID();
    socket.send(JSON.stringify({ janus, transaction, session_id: session, ...fields }));
    return new Promise((resolve) => janus !== "keepalive" && waiting.set(transaction, resolve));
  }
  async function attach() {
    const { data } = await ask("attach", { plugin: "janus.plugin.videoroom" });
    return (/** @type {object} */ body, /** @type {any} */ jsep = undefined) => ask("message", { handle_id: data.id, body, jsep });
  }

  /** @param {number} feed */
  async function subscribe(feed) {
    if (tiles.has(feed) || (bug === "no-late-joiner" && ++seatsTaken > 2)) return;
    const [connection, video, stream] = [new RTCPeerConnection(), document.createElement("video"), new MediaStream()];
    tiles.set(feed, { connection, video });
    document.body.append(Object.assign(video, { autoplay: true, srcObject: stream }));
    connection.ontrack = ({ track }) => stream.addTrack(track);
    const tell = await attach();
    const { jsep } = await tell({ request: "join", ptype: "subscriber", room: 1, streams: [{ feed }] });
    if (!jsep || !tiles.has(feed)) return unsubscribe(feed);
    await connection.setRemoteDescription(jsep);
    await connection.setLocalDescription();
    await tell({ request: "start" }, connection.localDescription);
  }
  /** @param {number} feed */
  function unsubscribe(feed) {
    tiles.get(feed)?.connection.close();
    tiles.get(feed)?.video.remove();
    tiles.delete(feed);
  }

  socket.onopen = async () => {
    session = (await ask("create")).data.id;
    camera.getTracks().forEach((track) => publisher.addTransceiver(track, { direction: "sendonly" }));
    await publisher.setLocalDescription();
    const tell = await attach();
    const { jsep } = await tell({ request: "joinandconfigure", ptype: "publisher", room: 1 }, publisher.localDescription);
    await publisher.setRemoteDescription(jsep);
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.janus !== "error") silentTicks = 0;
    if (message.janus !== "ack") waiting.get(message.transaction)?.(message);
    const { publishers = [], leaving, unpublished } = message.plugindata?.data ?? {};
    for (const { id } of publishers) subscribe(id).catch(console.warn);
    unsubscribe(leaving ?? unpublished);
  };

  const timer = setInterval(() => {
    const connections = [publisher, ...[...tiles.values()].map((tile) => tile.connection)];
    brokenTicks = connections.every((connection) => connection.connectionState === "connected") ? 0 : brokenTicks + 1;
    if (session && socket.readyState === WebSocket.OPEN) ask("keepalive");
    if (bug === "no-rejoin" || (++silentTicks <= 3 && brokenTicks <= 3)) return;
    clearInterval(timer);
    [socket, publisher].forEach((part) => part.close());
    tiles.forEach((_, feed) => unsubscribe(feed));
    join();
  }, 4000);
}
join();
