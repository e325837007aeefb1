// `defineDriver` only adds types.
exports.defineDriver = (driver) => driver;
