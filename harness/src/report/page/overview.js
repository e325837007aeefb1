// The first view: every cell in its grid, and the reasons of those that did not pass.

/** @param {Cell} cell @param {string} label */
function cellButton(cell, label = "") {
  const title = `${cell.name}: ${cell.verdict}`;
  const properties = { className: `cell ${cell.verdict} ${label ? "" : "dot"}`, title, ariaLabel: title, tabIndex: -1, value: cell.name };
  return make("button", properties, `${SIGNS[cell.verdict]} ${label}`.trim());
}

/** @param {Cell[]} cells */
function gridTable(cells) {
  const columns = [...new Set(cells.map((cell) => cell.grid?.column))];
  const rows = [...Map.groupBy(cells, (cell) => cell.grid?.row)].map(([name, inRow]) => {
    const places = Map.groupBy(inRow, (cell) => cell.grid?.column);
    const drawn = columns.map((column) => (places.get(column) ?? []).map((cell, _, all) => cellButton(cell, all.length > 1 ? "" : cell.verdict)));
    return make("tr", {}, make("th", { scope: "row" }, name), drawn.map((buttons) => make("td", {}, make("div", {}, buttons))));
  });
  return make("table", {}, make("tr", {}, make("td", {}), columns.map((name) => make("th", { scope: "col" }, name))), rows);
}

/** One stop for Tab; the arrow keys move inside it. @param {string} title @param {HTMLElement} content */
function keyboardSection(title, content) {
  const buttons = [...content.querySelectorAll("button")];
  buttons[0].tabIndex = 0;
  content.onkeydown = (event) => {
    const at = buttons.indexOf(/** @type {any} */ (event.target));
    const row = buttons[at].closest("tr")?.querySelectorAll("button").length ?? 1;
    const next = buttons[{ ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - row, ArrowDown: at + row, Home: 0, End: buttons.length - 1 }[event.key] ?? -1];
    if (next) event.preventDefault();
    next?.focus();
  };
  return make("section", {}, make("h2", {}, title), content);
}

/** @param {Results} results @param {string} verdict The only one to show, or "". @param {string} query */
function drawOverview(results, verdict, query) {
  const words = (/** @type {Cell} */ cell) => [cell.name, cell.verdict, cell.axis, cell.reason, cell.rerun, ...Object.values(cell.grid ?? {})].join(" ");
  // The name of a test has underscores where a case or a network has hyphens.
  const isFound = (/** @type {Cell} */ cell) => hasWords(words(cell).replaceAll("_", "-"), query.replaceAll("_", "-"));
  const cells = results.cells.filter((cell) => (!verdict || cell.verdict === verdict) && isFound(cell));
  const groups = [...Map.groupBy(cells, (cell) => (cell.grid ? `grid ${cell.grid.title}` : `axis ${cell.axis}`)).values()];
  const sections = groups.map((group) => {
    const [{ grid, axis }] = group;
    return keyboardSection(grid?.title ?? axis, grid ? gridTable(group) : make("div", { className: "chips" }, group.map((cell) => cellButton(cell, cell.name))));
  });
  const trouble = ["fail", "error", "inconclusive", "known-failure"].flatMap((wanted) => cells.filter((cell) => cell.verdict === wanted));
  const reasons = trouble.slice(0, 200).map((cell) => [cellButton(cell, cell.name), make("span", {}, cell.reason)]);
  if (trouble.length) sections.push(keyboardSection(`Reasons (${reasons.length} of ${trouble.length})`, make("div", { className: "trouble" }, reasons)));
  const leaks = results.leaks.map((leak) => make("p", { className: "verdict fail" }, `Leak: ${leak.cell} left ${leak.what}`));
  return [...leaks, ...(sections.length ? sections : ["No cell matches."])];
}
