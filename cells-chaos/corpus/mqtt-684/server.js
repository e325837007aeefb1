import "../common/broker.js";
