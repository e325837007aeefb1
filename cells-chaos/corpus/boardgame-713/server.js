import { game } from "./game.js";

const { Server } = require(FIXED ? "boardgame-fixed/server" : "boardgame-affected/server");
Server({ games: [game] }).run(1234);
