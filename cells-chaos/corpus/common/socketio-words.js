// Follows the list of words through a Socket.IO socket. An emit may be lost.

export function shareWords(socket) {
  let words;
  socket.on("words", (list) => (words = list));
  Object.assign(window, { words: () => words, add: (word) => socket.emit("add", word) });
}
