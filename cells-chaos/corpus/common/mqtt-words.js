// Each device keeps its last word in a retained message, which it publishes anew on every connection.

export const device = new URLSearchParams(location.search).get("device");

export function shareWords(client) {
  const heard = {};
  const publish = () => client.connected && localStorage.last && client.publish(`last/${device}`, localStorage.last, { retain: true });
  client.on("connect", () => (client.subscribe("last/+"), publish())).on("error", () => {});
  client.on("message", (topic, word) => (heard[topic] = String(word)));
  Object.assign(window, { words: () => heard, add: (word) => ((localStorage.last = word), publish()) });
}
