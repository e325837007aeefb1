const items = [];
Bun.serve({
  port: 9000,
  fetch({ method, url }) {
    if (method === "POST") Bun.sleep(20_000).then(() => items.push(url.split("/").pop()));
    return new Response(items.join(" "), { headers: { "Access-Control-Allow-Origin": "*" } });
  },
});
