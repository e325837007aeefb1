// Bundles each app twice, into vendor/NAME/affected and vendor/NAME/fixed.
// An import of `x-FORM` gets the form's release, and `FIXED` turns on a published work-around.

import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const releases = (form) => ({
  name: "releases",
  setup({ onResolve, resolve }) {
    onResolve({ filter: /-FORM/ }, ({ path, kind, resolveDir }) => resolve(path.replace("FORM", form), { kind, resolveDir }));
  },
});

for (const name of readdirSync(".").filter((folder) => existsSync(`${folder}/app.js`))) {
  for (const form of ["affected", "fixed"]) {
    const outdir = `vendor/${name}/${form}`;
    const alias = {
      "@automerge/automerge-repo": `automerge-repo-${form}`,
      "@trpc/server": `trpc-server-${form}`,
      "@automerge/automerge-wasm": "./automerge-203/wasm.js",
    };
    const common = { bundle: true, outdir, alias, plugins: [releases(form)], loader: { ".wasm": "binary" }, logLevel: "error" };
    const define = { FIXED: String(form === "fixed") };
    const forPages = { ...define, global: "globalThis" };
    await build({ ...common, entryPoints: [`${name}/app.js`], format: "esm", minify: true, define: forPages, inject: ["common/process.js"] });
    writeFileSync(`${outdir}/index.html`, '<!doctype html><meta charset="utf-8"><body><script type="module" src="app.js"></script>');
    if (!existsSync(`${name}/server.js`)) continue;
    const banner = { js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url), __dirname = ".";' };
    const external = ["redis", "express-pouchdb", "pouchdb-*", "socket.io", "boardgame-affected/server", "boardgame-fixed/server"];
    await build({ ...common, entryPoints: [`${name}/server.js`], format: "esm", platform: "node", target: "node20", define, banner, external });
  }
}
