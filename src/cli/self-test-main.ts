/** The child process of `devices/trust-node.ts`. */

import { selfTest } from "./self-test.ts";

/** More than one, however few cores there are. */
const THREADS = 3;

try {
  process.stdout.write(JSON.stringify(await selfTest("native", THREADS)));
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
