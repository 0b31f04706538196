/** The child process of `devices/trust-node.ts`. */

import { selfTest } from "./self-test.ts";

/** More than one, however few cores there are. */
const THREADS = 3;

selfTest("native", THREADS).then(
  (findings) => process.stdout.write(JSON.stringify(findings)),
  ({ message }) => {
    console.error(message);
    process.exitCode = 1;
  },
);
