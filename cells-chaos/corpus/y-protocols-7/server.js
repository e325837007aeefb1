import { setupWSConnection } from "y-websocket/bin/utils.js";
import { socketServer } from "../common/socket-server.js";

socketServer().on("connection", setupWSConnection);
