/** `npm run bench:stalls`, after a build: how late timers are while a model loads, first runs and meets a new batch size. */

import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { MODELS } from "../../bench/models.ts";
import { ZOO } from "../../bench/pipelines/catalogue.ts";
import { quantile } from "../../src/cli/measuring.ts";
import { scratch } from "../project.ts";

const ROUNDS = 5;
const PHASES = ["load", "first run", "batch of two"];

/** A new process with an empty cache. It prints the longest gap between the ticks of a 1 ms timer, in each phase. */
const APPLICATION = `
import * as ort from ${JSON.stringify(pathToFileURL(resolve("dist/ort.js")))};
const [path, device, size] = process.argv.slice(1);
const pictures = (batch) => new ort.Tensor("float32", new Float32Array(batch * 3 * size * size).fill(0.5), [batch, 3, +size, +size]);
const [one, two] = [pictures(1), pictures(2)];
async function lateness(work) {
  let [worst, last] = [0, performance.now()];
  const tick = () => ([worst, last] = [Math.max(worst, performance.now() - last - 1), performance.now()]);
  const timer = setInterval(tick, 1);
  await work();
  tick();
  clearInterval(timer);
  return worst;
}
let session;
const run = (x) => session.run({ [session.inputNames[0]]: x });
const load = async () => (session = await ort.InferenceSession.create(path, { executionProviders: [device] }));
console.log(JSON.stringify([await lateness(load), await lateness(() => run(one)), await lateness(() => run(two))]));
`;

const CASES = [
  { name: "ViT in int8", path: join(ZOO, "vit-base", "onnx", "model_quantized.onnx"), size: 224 },
  { name: "OCR detection", path: await MODELS.detection(), size: 640 },
];

for (const { name, path, size } of CASES) {
  if (!existsSync(path)) {
    console.error(`SKIPPING ${name}: run scripts/zoo/make.sh ${ZOO}`);
    continue;
  }
  for (const device of ["native", "wasm"]) {
    const rounds = Array.from({ length: ROUNDS }, (): number[] => {
      const env = { ...process.env, TENSORKILN_CACHE: mkdtempSync(join(scratch, "cache-")) };
      const args = ["--input-type=module", "--eval", APPLICATION, path, device, String(size)];
      return JSON.parse(execFileSync(process.execPath, args, { env, encoding: "utf8" }));
    });
    const delays = PHASES.map((phase, i) => {
      const times = rounds.map((round) => round[i]);
      return `${phase} ${quantile(times, 0.5).toFixed(0)} (worst ${Math.max(...times).toFixed(0)})`;
    });
    console.log(`${name} on ${device}, ms late: ${delays.join(", ")}`);
  }
}
