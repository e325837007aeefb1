const library = "./vendor/library-setup.js";
const { openEditor } = await import(library);

/** @param {string} selector @returns {any} */
const find = (selector) => document.querySelector(selector);
const room = new URLSearchParams(location.search).get("room");

find("form").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  localStorage.user = find("input").value;
  location.reload();
};
find("#new").onclick = () => location.assign(`/?room=${crypto.randomUUID()}`);

if (!localStorage.user) find("form").hidden = false;
else if (!room) find("#new").hidden = false;
else openEditor(find("main"), room);
