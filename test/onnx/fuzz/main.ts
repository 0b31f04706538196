/**
 * Compares random ONNX models, whose sizes and ranks come from data, with ONNX Runtime. The devices take the models in turn.
 *
 *     npm run fuzz:models -- [--seed FIRST] [--count 1000] [--device NAME]...
 */

import { parseArgs } from "node:util";
import { requestDevice } from "../../../src/devices/devices.ts";
import { check } from "./check.ts";

process.env.TENSORKILN_CACHE = "off";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(Date.now() % 1e9) },
    count: { type: "string", default: "1000" },
    device: { type: "string", multiple: true, default: ["native", "wasm", "reference"] },
  },
});

for (const device of values.device) await requestDevice(device);
const [first, count] = [Number(values.seed), Number(values.count)];
const totals = { failed: 0, compared: 0, stepwise: 0 };
for (let seed = first; seed < first + count; seed++) {
  const device = values.device[seed % values.device.length];
  const { fault, compared, stepwise } = await check(seed, device);
  if (fault) console.log(`--seed ${seed} --device ${device}: ${fault.slice(0, 600)}`);
  totals.failed += Number(fault !== undefined);
  totals.compared += compared;
  totals.stepwise += Number(stepwise);
}
console.log(
  `${totals.failed} of ${count} models failed, from seed ${first}. ${totals.compared} runs were compared, and ${totals.stepwise} models went a step at a time.`,
);
process.exitCode = totals.failed > 0 ? 1 : 0;
