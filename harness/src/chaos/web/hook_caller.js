// Finds and calls the user's hooks, in a page or in a driver.

/** @typedef {Record<string, any>} Exports */

/**
 * The names of an object's members, with those of its class.
 * @param {any} holder
 * @returns {string[]}
 */
function memberNames(holder) {
  const isOwn = holder === Object(holder) && holder !== Object.prototype && holder !== Function.prototype;
  return isOwn ? [...Object.getOwnPropertyNames(holder), ...memberNames(Object.getPrototypeOf(holder))] : [];
}

/**
 * Each export, and each member of one, for the harness to check.
 * @param {Exports} exports
 */
function describeExports(exports) {
  return Object.entries(exports).flatMap(([holder, value]) => {
    const members = holder === "default" ? memberNames(value) : ["check"];
    const isFunction = (/** @type {string} */ name) => [value, value?.prototype].some((owner) => !["caller", "arguments"].includes(name) && /^(.{0,6}|in.{6,8})$/i.test(name) && typeof owner?.[name] === "function");
    return [{ name: holder, is_function: typeof value === "function" }, ...members.map((name) => ({ name, holder, is_function: isFunction(name) }))];
  });
}

/** @param {unknown} result What `check` returned. */
function complaintIn(result) {
  if (result === undefined || result === null || result === true || result === "") return undefined;
  return (typeof result === "string" ? result : `check() returned ${typeof result === "object" ? toJson(result, false) : String(result)}`).toWellFormed();
}

/**
 * A default export that is a class stands for an instance of it.
 * @param {Exports} exported
 * @returns {Exports}
 */
function instantiate(exported) {
  return typeof exported.default?.prototype?.act === "function" ? { ...exported, default: new exported.default() } : exported;
}

/**
 * @param {Exports} exports
 * @param {string} name
 * @returns {((argument: any) => unknown) | undefined}
 */
function findHook(exports, name) {
  const holder = [exports, exports.default].find((candidate) => typeof candidate?.[name] === "function");
  return holder?.[name].bind(holder);
}

/**
 * Gives the hook's result as text, or `false` if the page is not ready for it.
 * @param {Exports} exports
 * @param {string} name
 * @param {any} argument
 * @param {object} common What every hook gets.
 */
async function callHook(exports, name, argument, common) {
  const call = (/** @type {string} */ hook, own = {}) => findHook(exports, hook)?.({ ...own, ...common });
  if (name === "exports") return JSON.stringify(describeExports(exports));
  if (name === "check") return complaintIn(await call(name, /** @type {object} */ (fromJson(argument))));
  if (name === "ready" || name === "state" || name === "invariant") {
    const isReady = !findHook(exports, "ready") || Boolean(await call("ready"));
    if (name === "ready" || !isReady) return name === "ready" && String(isReady);
  }
  if (name === "invariant") {
    const complaint = await call(name, { state: await call("state") });
    return typeof complaint === "string" && complaint !== "" && complaint.toWellFormed();
  }
  if (name === "act") argument.random = seededRandom(argument.random, "");
  if (name === "state" && !findHook(exports, name)) return "null";
  const result = await call(name, argument ?? {});
  if (name === "setup") return typeof result === "string" || result instanceof URL ? toJson(result, false) : undefined;
  // What an act returns matters only to `check`.
  return toJson(result, name === "state" || (name === "act" && Boolean(findHook(exports, "check"))));
}

/**
 * Like `callHook`, and also hands back `shared`, which the hook may have changed.
 * @param {Exports} exports
 * @param {{ hook: string, argument: any, device: string, shared: string }} request
 * @param {object} handles The page and its context, for a driver.
 */
async function answerRequest(exports, { hook, argument, device, shared: text }, handles) {
  const shared = fromJson(text);
  const result = await callHook(exports, hook, argument, { device, shared, ...handles });
  return { result, shared: toJson(shared, true) };
}
