// Sends a word once. It may be lost.
export const post = (word) => fetch(`http://localhost:1234/${word}`, { method: "POST", signal: AbortSignal.timeout(20_000) }).catch(() => {});
