import { DurableObject } from "cloudflare:workers";

export class List extends DurableObject {
  async fetch({ method, url }) {
    const { storage } = this.ctx;
    if (method === "POST") this.ctx.waitUntil(scheduler.wait(20_000).then(() => storage.put(url.split("/").pop(), true)));
    return new Response([...(await storage.list()).keys()].join(" "), { headers: { "Access-Control-Allow-Origin": "*" } });
  }
}

export default { fetch: (request, { LIST }) => LIST.getByName("only").fetch(request) };
