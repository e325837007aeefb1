// Each app has `add`, which takes a word, and `words`, which gives what the page shows.

export const ready = () => Boolean(window.words?.());
export const act = ({ device, step }) => void window.add(`${device}-${step}`);
export const state = () => window.words();
