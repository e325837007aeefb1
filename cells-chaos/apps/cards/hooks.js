// The hooks play as a person does: by clicking what the page offers, and reading what it shows.

/** @param {{ random: () => number }} context */
export function act({ random }) {
  const cards = /** @type {NodeListOf<HTMLButtonElement>} */ (document.querySelectorAll("#hand button:enabled"));
  const card = cards[Math.floor(random() * cards.length)];
  if (!card) return null;
  card.click();
  return state().at(-1);
}

export function state() {
  return [...document.querySelectorAll("#table li")].map((move) => move.textContent);
}

/** @param {{ state: string[], acts: (string | null)[] }} context */
export function check({ state, acts }) {
  // Counted, because a player whose move was lost may make the same one again.
  const played = acts.filter((move) => move !== null);
  const lost = played.find((move, at) => state[at] !== move);
  return lost && `lost the move "${lost}"`;
}

export function log() {
  return localStorage.getItem("moves");
}
