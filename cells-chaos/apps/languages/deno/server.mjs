const items = new Set();
const headers = new Headers({ "Access-Control-Allow-Origin": "*" });
Deno.serve({ port: 9000 }, ({ method, url }) => {
  if (method === "POST") setTimeout(() => items.add(new URL(url).pathname.slice(1)), 20_000);
  return new Response([...items].join(" "), { headers });
});
