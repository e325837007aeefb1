// Follows the list of words through a client of graphql-ws.

export function shareWords(client) {
  let words;
  const sink = { next() {}, complete() {}, error: (error) => console.error("the operation ended:", error.message ?? error.type) };
  client.subscribe({ query: "subscription { words }" }, { ...sink, next: ({ data }) => (words = data.words) });
  Object.assign(window, { words: () => words, add: (word) => client.subscribe({ query: `{ add(word: "${word}") }` }, sink) });
}
