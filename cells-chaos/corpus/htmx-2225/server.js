import "../common/event-server.js";
