// Seeded randomness for pages, workers and hooks.

/**
 * The sfc32 generator, as a replacement for `Math.random`.
 * @param {number[]} seed Four 32-bit words.
 * @param {string} salt Gives another stream from the same seed.
 * @returns {() => number}
 */
function seededRandom(seed, salt) {
  let [a, b, c, d] = seed;
  const next = () => {
    const sum = (a + b + d) | 0;
    d = (d + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + sum) | 0;
    return (sum >>> 0) / 2 ** 32;
  };
  for (const character of `${salt}${" ".repeat(12)}`) {
    a ^= character.charCodeAt(0);
    next();
  }
  return next;
}

/** @param {() => number} random */
function replaceRandomness(random) {
  Math.random = random;
  // A worklet has none.
  if (!globalThis.crypto) return;
  const original = crypto.getRandomValues.bind(crypto);
  crypto.getRandomValues = (array) => {
    // The original goes first, to refuse what it would refuse.
    const { buffer, byteOffset, byteLength } = /** @type {ArrayBufferView} */ (original(array));
    const bytes = new Uint8Array(buffer, byteOffset, byteLength);
    bytes.forEach((_, at) => (bytes[at] = random() * 256));
    return array;
  };
  if ("randomUUID" in crypto) {
    const digit = (/** @type {string} */ place) => Math.floor(place === "y" ? 8 + random() * 4 : random() * 16).toString(16);
    crypto.randomUUID = () => /** @type {any} */ ("xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, digit));
  }
}
