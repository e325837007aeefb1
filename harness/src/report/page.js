// Draws the report from the JSON in the page. All text goes in as text nodes, never as markup.

/** @typedef {{ name: string, axis: string, verdict: string, reason: string, journal: string, notes?: string[], rerun?: string, grid?: { title: string, row: string, column: string }, [field: string]: any }} Cell */
/** @typedef {{ end: number, lanes: string[], spans: [number, number, number, string][], marks: [number, number, string, string][], left_out: number }} Timeline */
/** @typedef {{ timeline: Timeline, story: string, diff: string, images: [string, string][], files: string[] }} Evidence */

(() => {
  /** @type {Record<string, string>} */
  const SIGNS = { pass: "✓", unsupported: "○", "known-failure": "◐", fail: "✗", inconclusive: "?", error: "!" };
  const PAGE_FAULTS = ["hidden", "frozen", "closed"];
  const TROUBLE = ["fail", "inconclusive", "error"];
  const FIGURES = { wall_ms: "took", app_ms: "app time", agreed_ms: "agreed after", round_trip_ms: "round trip" };

  /** @param {string} selector @returns {any} */
  const find = (selector) => document.querySelector(selector);
  /** @param {string} id @returns {any} */
  const read = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
  /** @param {string} tag @param {object} properties @param {...any} children @returns {HTMLElement} */
  function make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    for (const child of children.flat(2)) if (child) element.append(child);
    return element;
  }
  /** @param {number} time */
  const seconds = (time) => `${Number(time.toFixed(3))} s`;

  /** @type {{ cells: Cell[], tools: object, leaks: { cell: string, what: string }[] }} */
  const results = read("results");
  const indexes = new Map(results.cells.map((cell, index) => [cell, index]));
  const shown = new Set(Object.keys(SIGNS));
  const dialog = find("dialog");

  /** @param {Cell} cell @param {string} label */
  function button(cell, label = "") {
    const title = `${cell.name}: ${cell.verdict}`;
    const properties = { className: `cell ${cell.verdict} ${label ? "" : "dot"}`, title, ariaLabel: title, tabIndex: -1, value: indexes.get(cell) };
    return make("button", properties, `${SIGNS[cell.verdict]} ${label}`.trim());
  }

  /** @param {Cell[]} cells */
  function table(cells) {
    const columns = [...new Set(cells.map((cell) => cell.grid?.column))];
    const rows = [...Map.groupBy(cells, (cell) => cell.grid?.row)].map(([name, inRow]) => {
      const places = Map.groupBy(inRow, (cell) => cell.grid?.column);
      const drawn = columns.map((column) => (places.get(column) ?? []).map((cell, _, all) => button(cell, all.length > 1 ? "" : cell.verdict)));
      return make("tr", {}, make("th", { scope: "row" }, name), drawn.map((buttons) => make("td", {}, make("div", {}, buttons))));
    });
    return make("table", {}, make("tr", {}, make("td", {}), columns.map((name) => make("th", { scope: "col" }, name))), rows);
  }

  /** One stop for Tab; the arrow keys move inside it. @param {string} title @param {HTMLElement} content */
  function section(title, content) {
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

  function drawOverview() {
    const query = find("#search").value.toLowerCase();
    const cells = results.cells.filter((cell) => shown.has(cell.verdict) && `${cell.name} ${cell.reason}`.toLowerCase().includes(query));
    const groups = [...Map.groupBy(cells, (cell) => (cell.grid ? `grid ${cell.grid.title}` : `axis ${cell.axis}`)).values()];
    const grids = groups.map((group) => {
      const [{ grid, axis }] = group;
      return grid ? section(grid.title, table(group)) : section(axis, make("div", { className: "chips" }, group.map((cell) => button(cell, cell.name))));
    });
    const trouble = cells.filter((cell) => TROUBLE.includes(cell.verdict));
    const reasons = trouble.slice(0, 200).map((cell) => [button(cell, cell.name), make("span", {}, cell.reason)]);
    if (trouble.length) grids.push(section(`Reasons (${reasons.length} of ${trouble.length})`, make("div", { className: "trouble" }, reasons)));
    const leaks = results.leaks.map((leak) => make("p", { className: "verdict fail" }, `Leak: ${leak.cell} left ${leak.what}`));
    find("main").replaceChildren(...leaks, ...(grids.length ? grids : ["No cell matches."]));
  }

  /** @param {Timeline} timeline */
  function drawTimeline({ end, lanes, spans, marks, left_out }) {
    // A long quiet window would squeeze the steps into a corner, so time after the calm gets a third.
    const calm = marks.find(([, , kind]) => kind === "calm")?.[1] ?? 0;
    const [bend, share] = calm > 0 && calm < (end * 2) / 3 ? [calm, 66] : [end || 1, 99];
    const x = (/** @type {number} */ time) => (time <= bend ? (time / bend) * share : share + ((time - bend) / (end - bend)) * (99 - share));
    const shade = calm ? `background: linear-gradient(90deg, transparent ${x(calm)}%, var(--panel) 0)` : "";
    const tracks = lanes.map(() => make("div", { className: "lane", style: shade }));
    for (const [lane, from, to, fault] of spans) {
      const [className, width] = [`span ${PAGE_FAULTS.includes(fault) ? fault : "network"}`, x(to) - x(from)];
      const title = `${fault}, from ${seconds(from)} to ${seconds(to)}`;
      tracks[lane].append(make("div", { className, title, style: `left: ${x(from)}%; width: ${width}%` }, width > 3 && fault));
    }
    const lines = marks.map(([lane, time, , text]) => `${seconds(time)}  ${lanes[lane]}  ${text}`);
    const drawn = marks.map(([lane, time, kind], at) => {
      const mark = make("div", { className: `mark ${kind}`, style: `left: ${x(time)}%`, onmouseenter: () => choose(at) });
      return tracks[lane].appendChild(mark);
    });
    const caption = make("pre", { ariaLive: "polite" }, "Point at a mark, or focus the timeline and use the arrow keys.");
    let chosen = -1;
    /** @param {number} at */
    function choose(at) {
      if (!drawn[at]) return;
      drawn[chosen]?.classList.remove("chosen");
      drawn[(chosen = at)].classList.add("chosen");
      caption.textContent = lines[at];
    }
    const times = [0, 0.2, 0.4, 0.6, 0.8].map((part) => part * bend).concat(bend < end ? [bend, (bend + end) / 2] : []);
    const axis = make("div", { className: "lane axis" }, times.map((time) => make("small", { style: `left: ${x(time)}%` }, seconds(Number(time.toPrecision(3))))));
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) => choose(chosen + Number(key === "ArrowRight") - Number(key === "ArrowLeft"));
    const kinds = { action: "action", effect: "a fault's effect", connection: "connection", error: "error", differ: "states seen to differ", agree: "states seen to agree", calm: "the calm, shaded" };
    return [
      make("div", { className: "timeline", tabIndex: 0, role: "group", ariaLabel: "Timeline", onkeydown }, lanes.map((name, lane) => [make("span", {}, name), tracks[lane]]), make("div", {}), axis),
      make("div", { className: "legend" }, Object.entries(kinds).filter(([kind]) => marks.some((mark) => mark[2] === kind)).map(([className, name]) => make("small", { className }, name))),
      caption,
      make("details", {}, make("summary", {}, `As text${left_out ? `; ${left_out} more lines are only in the journal` : ""}`), make("pre", { tabIndex: 0 }, lines.join("\n"))),
    ];
  }

  /** @param {number} index */
  function drawCell(index) {
    const cell = results.cells[index];
    /** @type {Evidence | null} */
    const evidence = read(`evidence-${index}`);
    /** @param {string} title @param {any} content */
    const part = (title, content) => (content?.length ? [make("h3", {}, title), typeof content === "string" ? make("pre", {}, content) : content] : []);
    const facts = Object.entries(FIGURES).filter(([field]) => typeof cell[field] === "number").map(([field, name]) => [name, seconds(cell[field] / 1000)]);
    if (cell.megabits_per_second) facts.push(["throughput", `${cell.megabits_per_second.toFixed(1)} Mbit/s`]);
    if (cell.real_time) facts.push(["on real time:", cell.real_time]);
    const diff = (evidence?.diff ?? "").split(/^/m).map((line) => make("span", { className: { "+": "added", "-": "removed" }[line[0]] ?? "" }, line));
    const folder = encodeURIComponent(cell.journal.split("/")[0]);
    const files = evidence?.files ?? (cell.journal ? ["journal.txt"] : []);
    const content = make("div", {},
      make("h2", { id: "cell-name" }, make("span", { className: `verdict ${cell.verdict}` }, `${SIGNS[cell.verdict]} ${cell.verdict}  `), cell.name),
      make("dl", {}, facts.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)])),
      [cell.reason, ...(cell.notes ?? [])].map((text) => text && make("pre", {}, text)),
      part("Timeline", evidence?.timeline.lanes.length && drawTimeline(evidence.timeline)),
      part("The shortest run that fails so", evidence?.story),
      part("Run it again", cell.rerun),
      part("How the states differ", evidence?.diff && [make("pre", { tabIndex: 0 }, diff)]),
      part("Pictures", evidence?.images.map(([name, png]) => make("figure", {}, make("img", { alt: name, src: `data:image/png;base64,${png}` }), make("figcaption", {}, name)))),
      part("Files beside this report", files.length && [make("div", { className: "files" }, files.map((file) => make("a", { href: `./${folder}/${encodeURIComponent(file)}` }, file)))]),
    );
    dialog.replaceChildren(make("form", { method: "dialog" }, make("button", {}, "Close")), content);
    dialog.showModal();
    history.replaceState(null, "", `#${encodeURIComponent(cell.name)}`);
  }

  for (const [verdict, cells] of Map.groupBy(results.cells, (cell) => cell.verdict)) {
    const filter = make("button", { className: verdict, ariaPressed: "true" }, `${SIGNS[verdict]} ${cells.length} ${verdict}`);
    filter.onclick = () => {
      filter.ariaPressed = String(!shown.delete(verdict) && Boolean(shown.add(verdict)));
      drawOverview();
    };
    find("#filters").append(filter);
  }
  find("#search").oninput = drawOverview;
  find("#theme").onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  };
  find("main").onclick = (/** @type {any} */ { target }) => target.matches(".cell") && drawCell(Number(target.value));
  dialog.onclose = () => history.replaceState(null, "", "#");
  find("footer").textContent = Object.entries(results.tools).map((entry) => entry.join(" ")).join(" · ");
  drawOverview();
  const linked = results.cells.findIndex((cell) => `#${encodeURIComponent(cell.name)}` === location.hash);
  if (linked >= 0) drawCell(linked);
})();
