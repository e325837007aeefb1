import { shareWords } from "../common/mqtt-words.js";

const { default: mqtt } = await (FIXED ? import("mqtt-fixed") : import("mqtt-affected/dist/mqtt"));
shareWords(mqtt.connect("ws://localhost:1234", { keepalive: 15 }));
