// Wires the report's controls, and keeps the open cell in step with the address.

(() => {
  /** @type {Results} */
  const results = readData("results");
  const [dialog, search] = ["dialog", "#search"].map(findElement);
  let onlyVerdict = "";

  const filters = [...Map.groupBy(results.cells, (cell) => cell.verdict)].map(([verdict, cells]) => {
    const onclick = () => ((onlyVerdict = onlyVerdict === verdict ? "" : verdict), redraw());
    return make("button", { className: verdict, title: `Show only ${verdict}, or all again`, onclick }, `${SIGNS[verdict]} ${cells.length} ${verdict}`);
  });
  function redraw() {
    filters.forEach((filter) => (filter.ariaPressed = String(filter.className === onlyVerdict)));
    findElement("main").replaceChildren(...drawOverview(results, onlyVerdict, search.value));
  }
  const hashOf = (/** @type {string} */ name) => `#${encodeURIComponent(name)}`;
  function followAddress() {
    const index = results.cells.findIndex((cell) => hashOf(cell.name) === location.hash);
    if (index < 0) return dialog.close();
    dialog.replaceChildren(make("form", { method: "dialog" }, make("button", {}, "Close")), drawCell(results.cells[index], readData(`evidence-${index}`)));
    if (!dialog.open) dialog.showModal();
  }

  findElement("#filters").append(...filters);
  search.oninput = redraw;
  findElement("#theme").onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  };
  findElement("main").onclick = (/** @type {any} */ { target }) => target.matches(".cell") && (history.pushState(null, "", hashOf(target.value)), followAddress());
  dialog.onclose = () => !dialog.open && location.hash && history.pushState(null, "", "#");
  addEventListener("hashchange", followAddress);
  const { run, tools } = results;
  if (run) findElement("#run").append(`Ran in ${run.folder}, and ended on ${new Date(run.ended).toLocaleString()}`, copyable(run.command));
  findElement("footer").textContent = Object.entries(tools).map((entry) => entry.join(" ")).join(" · ");
  redraw();
  followAddress();
})();
