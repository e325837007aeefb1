// The players say a word each, in turn.
export const game = {
  name: "corpus",
  turn: { moveLimit: 1 },
  setup: () => ({ words: [] }),
  moves: { say: ({ words }, _context, word) => ({ words: [...words, word] }) },
};
