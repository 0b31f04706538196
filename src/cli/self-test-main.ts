/** The child process of `devices/trust-node.ts`. */

import { IN_SELF_TEST } from "../devices/trust-node.ts";
import { selfTest } from "./self-test.ts";

/** More than one, however few cores there are. */
const THREADS = 3;

selfTest(process.env[IN_SELF_TEST] as string, THREADS).then(
  (findings) => process.stdout.write(JSON.stringify(findings)),
  ({ message }) => {
    console.error(message);
    process.exitCode = 1;
  },
);
