export function init() {
  document.addEventListener("resume", () => {
    window.emitted = ["woke"];
    window.add("woke");
  });
}

export const ready = () => Boolean(window.words?.());
export const act = ({ device, step }) => void window.add(`${device}-${step}`);
export const state = () => [...new Set([...window.words(), ...(window.emitted ?? [])])];
