postMessage([Math.random(), crypto.randomUUID()].join());
