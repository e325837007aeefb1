// Stands in for the package's entry, which imports WebAssembly as a module.

import * as bindings from "../node_modules/@automerge/automerge-wasm/bundler/automerge_wasm_bg.js";
import code from "../node_modules/@automerge/automerge-wasm/bundler/automerge_wasm_bg.wasm";

export * from "../node_modules/@automerge/automerge-wasm/bundler/automerge_wasm_bg.js";
const compiled = await WebAssembly.compile(code);
bindings.__wbg_set_wasm((await WebAssembly.instantiate(compiled, { "./automerge_wasm_bg.js": bindings })).exports);
