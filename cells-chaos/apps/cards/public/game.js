// High card: A and B take turns to play a card, and the higher card takes the trick.
// The game is its list of moves. As players take turns, of two lists the longer is the newer.

import { useMailbox, useRelay } from "./sync.js";

/** @typedef {{ by: string, card: number }} Move */

const options = new URLSearchParams(location.search);
const player = options.get("player") ?? "A";

/** @type {Move[]} */
let moves = JSON.parse(localStorage.getItem("moves") ?? "[]");

const game = {
  bug: options.get("bug"),
  read: () => moves,
  /** @param {Move[]} next */
  write(next) {
    moves = next;
    localStorage.setItem("moves", JSON.stringify(moves));
    render();
  },
};
const publish = options.get("sync") === "mailbox" ? useMailbox(game) : useRelay(game);

/** @param {string} tag @param {string} text */
function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function render() {
  const myTurn = player === "AB"[moves.length % 2];
  const tricks = moves.filter((move, at) => move.by === player && move.card > (moves[at ^ 1]?.card ?? Infinity)).length;
  const hand = [0, 1, 2].map((slot) => {
    const card = ((moves.length * 5 + slot * 4) % 13) + 1;
    const onclick = () => {
      game.write([...moves, { by: player, card }]);
      publish();
    };
    return Object.assign(element("button", String(card)), { disabled: !myTurn, onclick });
  });
  document.querySelector("#status")?.replaceChildren(`${player} has ${tricks} tricks. ${myTurn ? "Your turn." : "Waiting."}`);
  document.querySelector("#hand")?.replaceChildren(...hand);
  document.querySelector("#table")?.replaceChildren(...moves.map(({ by, card }, at) => element("li", `${at + 1}: ${by} plays ${card}`)));
}

render();
