// A lane for each member, with its faults as bars and its events as marks.

/** @typedef {{ end: number, lanes: string[], spans: [number, number, number, string][], marks: [number, number, string, string][], left_out: number }} Timeline */

const STYLED_SPANS = ["hidden", "frozen", "closed", "half-open", "picture", "sound"];

/** @param {Timeline} timeline */
function drawTimeline({ end, lanes, spans, marks, left_out }) {
  // A long quiet window would squeeze the steps into a corner, so time after the calm gets a third.
  const calm = marks.find(([, , kind]) => kind === "calm")?.[1] ?? 0;
  const [bend, share] = calm > 0 && calm < (end * 2) / 3 ? [calm, 66] : [end || 1, 99];
  const x = (/** @type {number} */ time) => (time <= bend ? (time / bend) * share : share + ((time - bend) / (end - bend)) * (99 - share));
  const shade = calm ? `background: linear-gradient(90deg, transparent ${x(calm)}%, var(--panel) 0)` : "";
  const tracks = lanes.map(() => make("div", { className: "lane", style: shade }));
  for (const [lane, from, to, fault] of spans) {
    const [className, width] = [`span ${STYLED_SPANS.includes(fault) ? fault : "network"}`, x(to) - x(from)];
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
    if (document.activeElement === drawing) drawn[at].scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  const times = [0, 0.2, 0.4, 0.6, 0.8].map((part) => part * bend).concat(bend < end ? [bend, (bend + end) / 2] : []);
  const axis = make("div", { className: "lane axis" }, times.map((time) => make("small", { style: `left: ${x(time)}%` }, seconds(Number(time.toPrecision(3))))));
  const onkeydown = (/** @type {KeyboardEvent} */ { key }) => choose(chosen + Number(key === "ArrowRight") - Number(key === "ArrowLeft"));
  const kinds = { action: "action", effect: "a fault's effect", connection: "connection", error: "error", differ: "states seen to differ", agree: "states seen to agree", calm: "the calm, shaded" };
  const rows = lanes.map((name, lane) => [make("span", {}, name), tracks[lane]]);
  const drawing = make("div", { className: "timeline", tabIndex: 0, role: "group", ariaLabel: "Timeline", onkeydown }, rows, make("div", {}), axis);
  const scroller = make("div", { className: "scroller" }, drawing);
  const zoom = (/** @type {any} */ { target }) => {
    const middle = (scroller.scrollLeft + scroller.clientWidth / 2) / scroller.scrollWidth;
    drawing.style.width = `${100 * 2 ** target.value}%`;
    scroller.scrollLeft = middle * scroller.scrollWidth - scroller.clientWidth / 2;
  };
  return [
    make("label", {}, "Zoom ", make("input", { type: "range", min: 0, max: 7, step: 0.5, value: 0, oninput: zoom })),
    scroller,
    make("div", { className: "legend" }, Object.entries(kinds).filter(([kind]) => marks.some((mark) => mark[2] === kind)).map(([className, name]) => make("small", { className }, name))),
    caption,
    make("details", {}, make("summary", {}, `As text${left_out ? `; ${left_out} more lines are only in the journal` : ""}`), make("pre", { tabIndex: 0 }, lines.join("\n"))),
  ];
}
