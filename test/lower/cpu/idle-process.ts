/** Starts helpers on the devices that are named, waits for the process to fall idle, and leaves everything open. */

import { setTimeout as sleep } from "node:timers/promises";
import { openDevice } from "../../../src/devices/devices.ts";
import { Compiled } from "../../../src/variants/compiled.ts";

const LENGTH = 2 ** 20;
const WINDOW_MILLISECONDS = 200;
/** One spinning thread would use a hundred times this. */
const IDLE_MICROSECONDS = 2000;

for (const name of process.argv.slice(2)) {
  const program = new Compiled({ declared: [], expand: (g, [x]) => [g.unary("exp", x)] }, openDevice(name));
  await program.run([{ dtype: "float32", shape: [LENGTH], bytes: new Uint8Array(4 * LENGTH) }], { threads: 3 });
}

// Workers are still starting at first, and the engine is still optimising.
for (let used = Infinity; used > IDLE_MICROSECONDS; ) {
  const before = process.cpuUsage();
  await sleep(WINDOW_MILLISECONDS);
  const { user, system } = process.cpuUsage(before);
  used = user + system;
}
console.log("idle");
