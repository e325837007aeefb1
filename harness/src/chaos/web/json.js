// Carries a hook's result as JSON text, such that two values have the same text only if they are equal.

const DEPTH_LIMIT = 120;

/**
 * Why `value`'s own keys may not tell all about it, if that is so.
 * @param {object} value
 */
function hiddenContent(value) {
  const hasSymbol = () => Object.getOwnPropertySymbols(value).some((key) => Object.prototype.propertyIsEnumerable.call(value, key));
  if (Object.getPrototypeOf(value) === Object.prototype && !(Symbol.toStringTag in value) && !hasSymbol()) return undefined;
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (ArrayBuffer.isView(value) && kind !== "DataView") return undefined;
  if (kind !== "Object" && kind !== "Array") return `a ${kind}`;
  if (hasSymbol()) return "an object with a symbol for a key";
  // The last prototype is that of all objects, in whichever frame the value was made.
  for (let next = Object.getPrototypeOf(value); next && Object.getPrototypeOf(next) && !Array.isArray(next); next = Object.getPrototypeOf(next)) {
    const hasGetter = Object.values(Object.getOwnPropertyDescriptors(next)).some(({ get }) => get);
    const isClosed = kind === "Object" && Object.keys(value).length === 0;
    if (hasGetter || isClosed || /\.#[\p{L}_$]/u.test(next.constructor)) return `a ${value.constructor?.name} whose fields are private`;
  }
  return undefined;
}

/**
 * Keys are sorted, and what JSON lacks becomes an object with the key `$js`.
 * @param {unknown} whole
 * @param {boolean} strict Refuse what can't be told apart by its text.
 */
function toJson(whole, strict) {
  /** @type {(string | number)[]} */
  const path = [];
  const tagged = (/** @type {string} */ kind, text = "") => JSON.stringify(text ? { $js: kind, text } : { $js: kind });
  const refuse = (/** @type {string} */ what) => {
    if (!strict) return tagged(what);
    throw new TypeError(`it returned ${what}${path.length ? ` in "${path.slice(0, 8).join(".")}"` : ""}, which is not JSON; convert it to an array or a plain object`);
  };
  /** @param {string | number} key @param {unknown} value */
  const inner = (key, value) => {
    path.push(key);
    const text = encode(value);
    path.pop();
    return text;
  };
  /** @param {any} given @returns {string} */
  const encode = (given) => {
    const value = given instanceof Date && Number.isNaN(Number(given)) ? NaN : typeof given?.toJSON === "function" ? given.toJSON() : given;
    if (typeof value === "string") return value.isWellFormed() ? JSON.stringify(value) : tagged("string", JSON.stringify(value));
    if (value === null || typeof value === "boolean" || Number.isFinite(value)) return String(value);
    if (value === undefined || typeof value === "number") return tagged(String(value));
    if (typeof value === "bigint") return tagged("bigint", String(value));
    if (typeof value !== "object") return refuse(`a ${typeof value}`);
    if (path.length > DEPTH_LIMIT) return refuse(`a circle, or a value nested over ${DEPTH_LIMIT} deep,`);
    const keys = Object.keys(value);
    const hidden = keys.every((key) => key.isWellFormed()) ? hiddenContent(value) : "a key that is not valid Unicode";
    if (hidden) return refuse(hidden);
    // An array's other keys come after its indexes.
    const isList = Array.isArray(value) && /^\d*$/.test(keys.at(-1) ?? "");
    if (isList) return `[${Array.from(value, (item, at) => inner(at, item)).join(",")}]`;
    const fields = keys.sort().map((key) => `${JSON.stringify(key[0] === "$" && /^\$+js$/.test(key) ? `$${key}` : key)}:${inner(key, value[key])}`);
    return `{${Array.isArray(value) ? '"$js":"Array",' : ""}${fields.join(",")}}`;
  };
  return whole === undefined ? undefined : encode(whole);
}

/**
 * The reverse of `toJson`.
 * @param {string} text
 */
function fromJson(text) {
  /** @type {Record<string, (text: string) => unknown>} */
  const makers = { undefined: () => undefined, NaN: () => NaN, Infinity: () => Infinity, "-Infinity": () => -Infinity, bigint: BigInt, string: JSON.parse };
  /** @param {any} value @returns {unknown} */
  const decode = (value) => {
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map(decode);
    if ("$js" in value && value.$js in makers) return makers[value.$js](value.text);
    const fields = Object.entries(value).filter(([key]) => key !== "$js");
    const object = Object.fromEntries(fields.map(([key, field]) => [key.replace(/^\$(\$+js)$/, "$1"), decode(field)]));
    return value.$js === "Array" ? Object.assign([], object) : object;
  };
  return text.includes('$js"') ? decode(JSON.parse(text)) : JSON.parse(text);
}
