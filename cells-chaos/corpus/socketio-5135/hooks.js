export const ready = () => Boolean(window.words?.());
export const act = ({ device, step }) => void window.add(`${device}-${step}`);
export const state = () => window.words();

// What is emitted while the socket is disconnected must be buffered.
export const invariant = () => window.sentInVain && `sent "${window.sentInVain}" after the heartbeat had run out`;
