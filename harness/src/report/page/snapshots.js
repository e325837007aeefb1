// Each tab's picture and state after each step, side by side.

/** @typedef {{ moment: string, agree: boolean | null, difference: string, tabs: { name: string, state: string | null, picture: string | null }[] }} Snapshot */

/** @param {Snapshot[]} snapshots @param {number | null} lasting The first from which the states never agree again. */
function drawSnapshots(snapshots, lasting) {
  /** A picture is stored only when it has changed. @param {string} name @param {number} at */
  const pictureOf = (name, at) => snapshots.slice(0, at + 1).flatMap(({ tabs }) => tabs).findLast((tab) => tab.name === name && tab.picture)?.picture;
  const view = make("div", {});
  const buttons = snapshots.map(({ moment, agree }, at) => {
    const className = `${agree === null ? "other" : agree ? "agree" : "differ"} ${at === lasting ? "lasting" : ""}`;
    return make("button", { className, title: moment, ariaLabel: moment, onclick: () => show(at) }, /step (\d+)/.exec(moment)?.[1] ?? moment.split(" ").at(-1));
  });
  /** @param {number} at */
  function show(at) {
    const { moment, agree, difference, tabs } = snapshots[at];
    buttons.forEach((button, place) => (button.ariaCurrent = String(place === at)));
    const columns = tabs.map(({ name, state }) => {
      const picture = pictureOf(name, at);
      const image = picture && make("img", { alt: `${name} ${moment}`, src: `data:image/jpeg;base64,${picture}` });
      return make("figure", {}, make("figcaption", {}, name), image, state !== "" && make("pre", {}, state ?? "It can't give its state now."));
    });
    const finding = agree === false && `${at === lasting ? "From here on the states never agree again" : "The states differ"}: ${difference}`;
    view.replaceChildren(make("p", {}, make("b", {}, `${moment[0].toUpperCase()}${moment.slice(1)}. `), finding && make("span", { className: "verdict fail" }, finding)), make("div", { className: "tabs" }, columns));
  }
  show(lasting ?? snapshots.length - 1);
  return [make("div", { className: "chips moments" }, buttons), view];
}
