// One cell in detail. A failure that was shrunk has two runs, and opens on the short one.

/** @typedef {{ is_shrunk: boolean, timeline: Timeline, sequence: Sequence | null, snapshots: Snapshot[], lasting: number | null, diff: string, images: [string, string][] }} Run */
/** @typedef {{ runs: Run[], story: string, files: string[], replays: Record<string, string> }} Evidence */

const FIGURES = { wall_ms: "took", app_ms: "app time", agreed_ms: "agreed after", round_trip_ms: "round trip" };

/** @param {Run} run */
function drawRun({ timeline, sequence, snapshots, lasting, diff, images }) {
  const lines = diff.split(/^/m).map((line) => make("span", { className: { "+": "added", "-": "removed" }[line[0]] ?? "" }, line));
  return [
    titled("What crossed", sequence && drawSequence(sequence)),
    titled("Each device after each step", snapshots.length && drawSnapshots(snapshots, lasting)),
    titled("Timeline", timeline.lanes.length && drawTimeline(timeline)),
    titled("How the states differ at the end", diff && [make("pre", { tabIndex: 0 }, lines)]),
    titled("Pictures at the end", images.map(([name, png]) => make("figure", {}, make("img", { alt: name, src: `data:image/png;base64,${png}` }), make("figcaption", {}, name)))),
  ];
}

/** @param {Cell} cell @param {Evidence} evidence */
function drawRuns(cell, { runs, story }) {
  const view = make("div", {});
  const label = (/** @type {Run} */ run) => (run.is_shrunk ? `The shrunk run, of ${cell.shrunk_steps} step${cell.shrunk_steps === 1 ? "" : "s"}` : "The whole run");
  const buttons = runs.map((run) => make("button", { onclick: () => show(run) }, label(run)));
  /** @param {Run} run */
  function show(run) {
    buttons.forEach((button, at) => (button.ariaCurrent = String(runs[at] === run)));
    const opening = run === runs[0] && story ? titled("The fewest steps that fail in this way", story) : cell.reason && make("pre", {}, cell.reason);
    view.replaceChildren(make("div", {}, story && make("h2", { className: "run-name" }, label(run)), opening, drawRun(run)));
  }
  show(runs[0]);
  return [runs.length > 1 && make("div", { className: "chips runs" }, buttons), view];
}

/** Replay files are in the report itself, so that they travel with it. @param {Cell} cell @param {Evidence | null} evidence */
function drawFiles(cell, evidence) {
  const folder = encodeURIComponent(cell.journal.split("/")[0]);
  const replays = Object.entries(evidence?.replays ?? {});
  const inside = replays.map(([file, text]) => make("a", { download: file, href: `data:application/json,${encodeURIComponent(text)}` }, file));
  const others = (evidence?.files ?? (cell.journal ? ["journal.txt"] : [])).filter((file) => !evidence?.replays[file]);
  const beside = others.map((file) => make("a", { href: `./${folder}/${encodeURIComponent(file)}` }, file));
  const list = (/** @type {HTMLElement[]} */ links) => links.length && [make("div", { className: "files" }, links)];
  return [titled("Replay files, inside this report", list(inside)), titled("Files in the folder beside this report", list(beside))];
}

/** @param {Cell} cell @param {Evidence | null} evidence */
function drawCell(cell, evidence) {
  const facts = Object.entries(FIGURES).filter(([field]) => typeof cell[field] === "number").map(([field, name]) => [name, seconds(cell[field] / 1000)]);
  if (cell.megabits_per_second) facts.push(["throughput", `${cell.megabits_per_second.toFixed(1)} Mbit/s`]);
  if (cell.real_time) facts.push(["on real time:", cell.real_time]);
  if (cell.app) facts.push(["app", cell.app]);
  const absence = cell.journal && make("p", {}, "This cell's timeline is left out, to keep the report small. Its journal is in the folder beside the report.");
  return make("div", {},
    make("h2", { id: "cell-name" }, make("span", { className: `verdict ${cell.verdict}` }, `${SIGNS[cell.verdict]} ${cell.verdict}  `), cell.name),
    make("dl", {}, facts.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)])),
    (cell.notes ?? []).map((text) => make("pre", {}, text)),
    cell.rerun && copyable(cell.rerun),
    evidence ? drawRuns(cell, evidence) : [cell.reason && make("pre", {}, cell.reason), absence],
    drawFiles(cell, evidence),
  );
}
