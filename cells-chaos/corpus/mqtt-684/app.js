import mqtt from "mqtt-fixed";
import { device, shareWords } from "../common/mqtt-words.js";

const clientId = FIXED ? `${device}-${crypto.randomUUID()}` : device;
shareWords(mqtt.connect("ws://localhost:1234", { clientId, keepalive: 15 }));
