// What all parts of the report draw with. All text goes in as text nodes, never as markup.

/** @typedef {{ name: string, axis: string, verdict: string, reason: string, journal: string, notes?: string[], rerun?: string, grid?: { title: string, row: string, column: string }, [field: string]: any }} Cell */
/** @typedef {{ cells: Cell[], tools: object, leaks: { cell: string, what: string }[], run?: { ended: string, command: string, folder: string } }} Results */

/** @type {Record<string, string>} */
const SIGNS = { pass: "✓", unsupported: "○", "known-failure": "◐", fail: "✗", inconclusive: "?", error: "!" };

/** @param {string} selector @returns {any} */
const findElement = (selector) => document.querySelector(selector);

/** @param {string} id @returns {any} */
const readData = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");

/** @param {number} time */
const seconds = (time) => `${Number(time.toFixed(3))} s`;

/** @param {string} tag @param {object} properties @param {...any} children @returns {HTMLElement} */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(3)) if (child) element.append(child);
  return element;
}

/** A heading and its content, or nothing if there is none. @param {string} title @param {any} content */
function titled(title, content) {
  return content?.length ? [make("h3", {}, title), typeof content === "string" ? make("pre", {}, content) : content] : [];
}

/** Whether `text` has every word of `query`, in any order. @param {string} text @param {string} query */
function hasWords(text, query) {
  return query.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));
}

/** @param {string} command */
function copyable(command) {
  const text = make("pre", {}, command);
  const button = make("button", { className: "copy" }, "Copy");
  button.onclick = () => {
    // The newer way needs a secure origin, and a report may be served from anywhere.
    getSelection()?.selectAllChildren(text);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  };
  return make("div", { className: "command" }, text, button);
}
