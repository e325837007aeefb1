// Prints the path of this platform's program, which is in a package of its own.

const name = `@crosswire/${process.platform}-${process.arch}`;
try {
  console.log(require.resolve(`${name}/bin/crosswire`));
} catch {
  console.error(`error: ${name} is not installed. Install without --omit=optional; if there is no such package, build Crosswire with cargo`);
  process.exitCode = 3;
}
