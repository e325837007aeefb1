// A WebSocket that closes when its server stops answering, for libraries that have no heartbeat of their own.

export class WatchedSocket extends WebSocket {
  #isDropped = false;

  constructor(...parameters) {
    super(...parameters);
    let missed = 0;
    const timer = setInterval(() => {
      if (++missed > 3) this.#drop();
      else if (this.readyState === WebSocket.OPEN) this.send("ping");
    }, 8000);
    this.addEventListener("close", () => clearInterval(timer));
    this.addEventListener("message", (event) => event.data === "pong" && ((missed = 0), event.stopImmediatePropagation()));
    for (const type of ["message", "error", "close"]) {
      this.addEventListener(type, (event) => this.#isDropped && event.isTrusted && event.stopImmediatePropagation());
    }
  }

  get readyState() {
    return this.#isDropped ? WebSocket.CLOSED : super.readyState;
  }

  #drop() {
    this.#isDropped = true;
    this.close();
    this.dispatchEvent(new CloseEvent("close", { code: 1006 }));
  }
}
