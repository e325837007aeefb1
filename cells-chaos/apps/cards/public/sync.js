// Two ways to keep a game in step. Each returns the function that publishes a new move.
// `game.bug` plants a mistake that real apps have made.

/** @typedef {{ bug: string | null, read: () => any[], write: (moves: any[]) => void }} Game */

/** Stops syncing when the page goes, and starts again if it turns out to live on.
 * @param {Game} game @param {() => void} stop @param {() => void} start */
function followLifeCycle(game, stop, start) {
  let stopped = false;
  addEventListener("pagehide", () => {
    stopped = true;
    stop();
  });
  document.addEventListener("visibilitychange", () => {
    if (document.hidden || !stopped || game.bug === "pagehide") return;
    stopped = false;
    start();
  });
}

/** @param {Game} game */
export function useRelay(game) {
  /** @type {WebSocket | undefined} */
  let socket;
  let timer = 0;

  /** @param {string} text */
  const send = (text) => socket?.readyState === WebSocket.OPEN && socket.send(text);
  /** @param {string} kind */
  const share = (kind) => send(JSON.stringify({ kind, moves: game.read() }));

  function disconnect() {
    clearTimeout(timer);
    // A dead socket takes a minute to close, so nothing waits for that.
    if (socket) Object.assign(socket, { onopen: null, onmessage: null, onclose: null }).close();
    socket = undefined;
  }

  /** @param {number} delay @param {() => void} action */
  function after(delay, action) {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  }

  function ping() {
    send("ping");
    if (game.bug !== "no-liveness") after(10_000, connect);
  }

  function connect() {
    disconnect();
    after(10_000, connect);
    socket = new WebSocket("wss://relay.cards.example/");
    socket.onclose = () => after(2000, connect);
    socket.onopen = () => {
      after(15_000, ping);
      if (game.bug !== "no-catch-up") share("hello");
    };
    socket.onmessage = ({ data }) => (data === "pong" ? after(15_000, ping) : receive(JSON.parse(data)));
  }

  /** @param {{ kind: string, moves: any[] }} message */
  function receive({ kind, moves }) {
    if (game.bug === "lost-move") {
      // Whoever stayed in the room is taken to know best.
      if (kind === "hello") share("state");
      else game.write(moves);
    } else if (moves.length > game.read().length) game.write(moves);
    else if (moves.length < game.read().length) share("state");
  }

  followLifeCycle(game, disconnect, connect);
  connect();
  return () => share("state");
}

/** @param {Game} game */
export function useMailbox(game) {
  let stored = { tag: "", length: 0 };
  let timer = 0;
  let running = true;
  let queue = Promise.resolve();

  /** @param {RequestInit} init */
  function request(init) {
    const signal = game.bug === "no-liveness" ? undefined : AbortSignal.timeout(4000);
    return fetch("https://mailbox.cards.example/game", { ...init, signal, cache: "no-store" });
  }

  async function exchange() {
    const response = await request({ headers: stored.tag ? { "If-None-Match": stored.tag } : {} });
    if (response.status === 200) {
      const moves = JSON.parse((await response.text()) || "[]");
      stored = { tag: response.headers.get("ETag") ?? "", length: moves.length };
      if (moves.length > game.read().length) game.write(moves);
    }
    if (game.read().length <= stored.length) return;
    const put = await request({ method: "PUT", headers: { "If-Match": stored.tag }, body: JSON.stringify(game.read()) });
    if (!put.ok) throw new Error(`the mailbox answered ${put.status}`);
  }

  function sync() {
    /** @param {number} delay */
    const again = (delay) => {
      clearTimeout(timer);
      timer = setTimeout(sync, delay);
    };
    if (running) queue = queue.then(exchange).then(() => again(30_000), () => again(2000));
  }

  followLifeCycle(game, () => (running = false), () => ((running = true), sync()));
  sync();
  return sync;
}
