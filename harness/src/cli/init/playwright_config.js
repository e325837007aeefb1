// Runs in Node: prints what `crosswire init` needs of a Playwright config.

/** @type {any} */
const runtime = Reflect.get(globalThis, "process");
import(runtime.getBuiltinModule("url").pathToFileURL(runtime.argv[1]).href).then(({ default: exported }) => {
  const config = exported.default ?? exported;
  const { baseURL, viewport, locale, timezoneId, permissions, testIdAttribute } = { ...config.use, ...config.projects?.find((/** @type {any} */ project) => !/setup/i.test(project.name))?.use };
  // A config may hand on all the variables of this shell, secrets included.
  const ownVariables = (env = {}) => Object.fromEntries(Object.entries(env).filter(([name, value]) => value !== undefined && value !== runtime.env[name]).map(([name, value]) => [name, String(value)]));
  const servers = [config.webServer ?? []].flat().map(({ command, port, url, cwd, env }) => ({ command, port: Number(port) || undefined, url, cwd, env: ownVariables(env) }));
  console.log(`\n${JSON.stringify({ servers, baseURL, viewport, locale, timezoneId, permissions, testIdAttribute })}`);
  runtime.exit();
});
