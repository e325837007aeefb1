// Serves the app from the network if that answers in time, and from the cache if not.

const scope = /** @type {any} */ (self);

/** @param {Request} request */
async function respond(request) {
  const cache = await caches.open("app");
  try {
    const response = await fetch(request.url, { cache: "no-store", signal: AbortSignal.timeout(3000) });
    await cache.put(request, response.clone());
    return response;
  } catch {
    return (await cache.match(request, { ignoreVary: true })) ?? Response.error();
  }
}

scope.onfetch = (/** @type {any} */ event) => {
  if (event.request.url.startsWith(`${location.origin}/`)) event.respondWith(respond(event.request));
};
