/**
 * Compares the compiled devices with the reference interpreter on random graphs, and prints each fault shrunk.
 *
 *     npm run fuzz -- [--seed FIRST] [--count 1000] [--capacity ELEMENTS] [--steps 12] [--device NAME]...
 *
 * A device may be an Arm processor that `npm run check:platforms` has set up.
 */

import { writeSync } from "node:fs";
import { parseArgs } from "node:util";
import { PLATFORMS } from "../checks/platforms/emulators.ts";
import { remoteDevice } from "../checks/platforms/remote-device.ts";
import { check, REFUSALS } from "../test/runtime/fuzz/check.ts";
import { Coverage } from "../test/runtime/fuzz/coverage.ts";
import { generate } from "../test/runtime/fuzz/generate.ts";
import { COMPILED_TARGETS, defineTarget, requestTarget } from "../test/runtime/targets.ts";

/** Small tensors find faults at edges quickly, and only large ones are blocked and shared among threads. */
const CAPACITIES = [60, 300, 300, 2000, 2000, 2000, 10_000, 60_000];

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(Date.now() % 1e9) },
    count: { type: "string", default: "1000" },
    capacity: { type: "string" },
    steps: { type: "string", default: "12" },
    device: { type: "string", multiple: true, default: COMPILED_TARGETS },
  },
});

for (const device of values.device) {
  if (Object.hasOwn(PLATFORMS, device)) defineTarget(device, remoteDevice(device));
  else await requestTarget(device);
}
const [first, count] = [Number(values.seed), Number(values.count)];
const coverage = new Coverage();
let failures = 0;
for (let seed = first; seed < first + count; seed++) {
  // Written at once, so that the last seed shown is the one that crashed the process.
  writeSync(process.stderr.fd, `seed ${seed}\r`);
  const capacity = Number(values.capacity ?? CAPACITIES[seed % CAPACITIES.length]);
  const sample = generate(seed, capacity, Number(values.steps));
  coverage.add(sample.graph);
  const fault = check(sample, values.device);
  if (fault === undefined) continue;
  console.log(`--seed ${seed} --capacity ${capacity} --steps ${values.steps}: ${fault}`);
  failures++;
}
console.log(`${failures} of ${count} graphs failed on ${values.device.join(", ")}, from seed ${first}. ${coverage}`);
for (const [device, refused] of REFUSALS) console.log(`${device} refused ${refused} of them, having no float64.`);
process.exitCode = failures > 0 ? 1 : 0;
