// Each page greets the other every few seconds. The one with the greater id makes the offers, and mends the call.

const bug = new URLSearchParams(location.search).get("bug");
const [me, video] = [crypto.randomUUID(), /** @type {HTMLVideoElement} */ (document.querySelector("video"))];
const camera = await navigator.mediaDevices.getUserMedia({ video: true, audio: true });

/** @type {{ id: string, peer: string, connection: RTCPeerConnection, offeredAt: number, wasConnected: boolean } | undefined} */
let call;
/** @type {WebSocket | undefined} */
let socket;
let [silentTicks, work] = [Infinity, Promise.resolve()];

/** @param {object} message */
const send = (message) => socket?.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ from: me, ...message }));
const greet = () => send({ isConnected: call?.connection.connectionState === "connected" });

/** @param {string} id @param {string} peer */
function begin(id, peer) {
  call?.connection.close();
  const connection = new RTCPeerConnection({ iceServers: [{ urls: "stun:stun.example.com:19302" }] });
  const begun = { id, peer, connection, offeredAt: -Infinity, wasConnected: false };
  camera.getTracks().forEach((track) => connection.addTrack(track, camera));
  connection.onicecandidate = ({ candidate }) => candidate && send({ to: peer, id, candidate });
  connection.onconnectionstatechange = () => (begun.wasConnected ||= connection.connectionState === "connected");
  connection.ontrack = ({ streams: [stream] }) => {
    if (bug !== "stale-video" || !video.srcObject) video.srcObject = stream;
  };
  return begun;
}

/** @param {string} peer @param {boolean} isPeerConnected */
async function offerIfNeeded(peer, isPeerConnected) {
  if (call?.peer === peer) {
    const isWell = isPeerConnected && call.connection.connectionState === "connected";
    if (isWell || performance.now() - call.offeredAt < 10_000 || (call.wasConnected && bug === "no-ice-restart")) return;
  }
  if (call?.peer !== peer || !call.wasConnected) call = begin(crypto.randomUUID(), peer);
  await call.connection.setLocalDescription(await call.connection.createOffer({ iceRestart: true }));
  call.offeredAt = performance.now();
  send({ to: peer, id: call.id, offer: call.connection.localDescription, offeredAt: call.offeredAt });
}

/** @param {any} message */
async function obey({ from, to, id, isConnected, offer, answer, offeredAt, candidate }) {
  if (!to && from < me) await offerIfNeeded(from, isConnected);
  if (to !== me) return;
  if (offer && call?.id !== id) call = begin(id, from);
  if (!call || call.id !== id) return;
  if (candidate) await call.connection.addIceCandidate(candidate);
  if (answer && offeredAt === call.offeredAt) await call.connection.setRemoteDescription(answer);
  if (offer) {
    await call.connection.setRemoteDescription(offer);
    await call.connection.setLocalDescription();
    send({ to: from, id, answer: call.connection.localDescription, offeredAt });
  }
}

function tick() {
  // The server also returns a page's own greetings, so missing them means a dead socket.
  if (++silentTicks <= 3) return greet();
  socket?.close();
  [socket, silentTicks] = [new WebSocket("ws://localhost:9000"), 0];
  socket.onopen = greet;
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.from === me) silentTicks = 0;
    work = work.then(() => obey(message)).catch(console.warn);
  };
}
tick();
setInterval(tick, 3000);
