// Makes the date wrong in a page or worker.

/** @param {number} skew Milliseconds. */
function skewDate(skew) {
  const [RealDate, realNow] = [Date, Date.now];
  const now = () => realNow() + skew;
  RealDate.now = now;
  RealDate.prototype.constructor = globalThis.Date = new Proxy(RealDate, {
    apply: () => new RealDate(now()).toString(),
    construct: (original, parameters, subclass) => Reflect.construct(original, parameters.length ? parameters : [now()], subclass),
  });
  if (globalThis.performance) Object.defineProperty(performance, "timeOrigin", { value: performance.timeOrigin + skew });
  const temporal = /** @type {any} */ (globalThis).Temporal;
  for (const name of temporal ? ["instant", "zonedDateTimeISO", "plainDateTimeISO", "plainTimeISO"] : []) {
    const real = temporal.Now[name];
    temporal.Now[name] = (/** @type {unknown} */ zone) => real(zone).add({ milliseconds: skew });
  }
}
