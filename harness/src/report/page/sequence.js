// The sequence chart: each message as an arrow between two members, with steps, errors and logs in between.

/** @typedef {{ time: number, kind: string, who: string, text: string, to?: string, label?: string, fate?: string, lane?: number, to_lane?: number }} Row */
/** @typedef {{ lanes: string[], rows: Row[], left_out: number }} Sequence */

/** Drawing every row at once would take seconds. */
const ROWS_AT_A_TIME = 400;

/** @param {Row} row @param {number} laneCount */
function drawArrow({ kind, lane, to_lane }, laneCount) {
  if (lane === undefined) return undefined;
  const middle = (/** @type {number} */ at) => ((at + 0.5) * 100) / laneCount;
  if (!["delivered", "held", "lost"].includes(kind)) return make("i", { className: "point", style: `left: ${middle(lane)}%` });
  const [from, whole] = [middle(lane), middle(to_lane ?? lane + 0.5)];
  const to = kind === "lost" ? from + (whole - from) * 0.6 : whole;
  return make("i", { className: `arrow ${to < from ? "leftwards" : "rightwards"}`, style: `left: ${Math.min(from, to)}%; width: ${Math.abs(to - from)}%` });
}

/** @param {Row} row @param {number} laneCount */
function drawRow(row, laneCount) {
  const { time, kind, who, to, label, text, fate } = row;
  const heading = label ? `${who} → ${to || "a peer"}, ${label}` : who;
  const words = [heading && make("small", {}, `${heading} `), fate && make("b", {}, `${fate} `), make("code", { onclick: (/** @type {any} */ { target }) => target.classList.add("whole") }, text)];
  return make("div", { className: `row ${kind}` }, make("small", {}, time.toFixed(3)), make("div", { className: "lanes" }, drawArrow(row, laneCount)), make("div", {}, words));
}

/** @param {Sequence} sequence */
function drawSequence({ lanes, rows, left_out }) {
  const count = (/** @type {string} */ kind) => rows.filter((row) => row.kind === kind).length;
  const [list, more] = [make("div", {}), make("button", { className: "more" })];
  const search = /** @type {HTMLInputElement} */ (make("input", { type: "search", placeholder: "Find in messages", ariaLabel: "Find in messages" }));
  const onlyTrouble = /** @type {HTMLInputElement} */ (make("input", { type: "checkbox" }));
  let chosen = rows;
  function drawMore() {
    list.append(...chosen.slice(list.children.length, list.children.length + ROWS_AT_A_TIME).map((row) => drawRow(row, lanes.length)));
    Object.assign(more, { hidden: list.children.length === chosen.length, textContent: `Show more of the other ${chosen.length - list.children.length}` });
  }
  function choose() {
    const isWanted = (/** @type {Row} */ row) => (!onlyTrouble.checked || ["lost", "held", "error"].includes(row.kind)) && hasWords(Object.values(row).join(" "), search.value);
    chosen = rows.filter((row) => row.kind === "step" || isWanted(row));
    list.replaceChildren();
    drawMore();
  }
  [search.oninput, onlyTrouble.oninput, more.onclick] = [choose, choose, drawMore];
  drawMore();
  const names = make("div", { className: "lanes" }, lanes.map((name) => make("b", { title: name }, name)));
  const totals = `${count("delivered")} delivered, ${count("held")} held, ${count("lost")} lost${left_out ? `; ${left_out} rows in the middle are left out` : ""}`;
  return [
    make("div", { className: "controls" }, totals, make("label", {}, onlyTrouble, " Only what was lost or held, and errors"), search),
    make("div", { className: "sequence", tabIndex: 0, style: `--lanes: ${lanes.length}` }, make("div", { className: "row names" }, make("small", {}, "Sent, s"), names), list, more),
  ];
}
