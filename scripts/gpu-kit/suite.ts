/** The kit's tests of `vulkan`: a program for each of the GPU's templates against the CPU, and then random graphs against the interpreter. */

import { requestDevice } from "../../src/devices/devices.ts";
import { fetchAll, type TensorData } from "../../src/graph/data.ts";
import { Compiled } from "../../src/variants/compiled.ts";
import { CASES, type Case } from "../../test/lower/gpu/cases.ts";
import { difference, within } from "../../test/runtime/compare.ts";
import { findFault } from "../../test/runtime/fuzz/check.ts";
import { generate } from "../../test/runtime/fuzz/generate.ts";
import { requestTarget } from "../../test/runtime/targets.ts";
import { sourceOf } from "../../test/schedule/plans.ts";

const [FUZZING_MS, CAPACITIES] = [Number(process.env.FUZZ_SECONDS ?? 90) * 1000, [300, 2000, 60_000]];

async function resultsOn(device: string, { expand, inputs, symbolic }: Case): Promise<TensorData[]> {
  const compiled = new Compiled(sourceOf(expand, inputs, symbolic), await requestDevice(device));
  return fetchAll(await compiled.run(inputs, { threads: 1 })).finally(() => compiled.dispose());
}

const faults: string[] = [];
await requestTarget("vulkan");
console.log(JSON.stringify((await requestDevice("vulkan")).target));
for (const [name, given] of Object.entries(CASES)) {
  const [expected, actual] = [await resultsOn("cpu", given), await resultsOn("vulkan", given)];
  const [problem] = actual.flatMap((result, i) => difference(result, expected[i], within(given.tolerance ?? 0)) ?? []);
  if (problem) faults.push(`${name}: ${problem}`);
}
let seed = 0;
for (const end = performance.now() + FUZZING_MS; performance.now() < end; seed++) {
  const capacity = CAPACITIES[seed % CAPACITIES.length];
  const fault = findFault(generate(seed, capacity), "vulkan");
  if (fault) faults.push(`--seed ${seed} --capacity ${capacity}: ${fault}`);
}
console.log(
  [...faults, `${faults.length} faults in ${Object.keys(CASES).length} cases and ${seed} random graphs`].join("\n"),
);
if (faults.length > 0) process.exitCode = 1;
