import "../common/socketio-server.js";
