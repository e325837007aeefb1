import { Client } from "boardgame-FORM/client";
import { SocketIO } from "boardgame-FORM/multiplayer";
import { game } from "./game.js";

const playerID = String(Number(location.search.endsWith("B")));
const client = Client({ game, playerID, debug: false, multiplayer: SocketIO({ server: "localhost:1234" }) });
client.start();
window.words = () => client.getState()?.G.words;
window.add = (word) => client.getState().isActive && client.moves.say(word);
