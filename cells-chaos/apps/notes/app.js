const [login, write] = document.forms;
const worker = new Worker(new URL("./sync-worker.js", import.meta.url), { type: "module" });

/** @param {HTMLFormElement} form @param {(text: string) => void} action */
function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    action(String(new FormData(form).get("text")));
  };
}

onSubmit(write, (body) => worker.postMessage({ id: crypto.randomUUID(), body }));
onSubmit(login, async (name) => {
  await fetch("http://localhost:3000/login", { method: "POST", body: name, credentials: "include" });
  await navigator.serviceWorker.ready;
  localStorage.setItem("user", name);
  login.hidden = true;
});

worker.onmessage = (/** @type {MessageEvent<{ author?: string, body: string }[]>} */ { data: notes }) => {
  const items = notes.map(({ author, body }) => Object.assign(document.createElement("li"), { textContent: `${body} (${author ?? "unsent"})` }));
  document.querySelector("ul")?.replaceChildren(...items);
  login.hidden = localStorage.getItem("user") !== null;
  write.hidden = false;
};
navigator.serviceWorker.register("/service-worker.js");
