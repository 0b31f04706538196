/**
 * Runs what `scripts/export_programs.py` has exported beside onnxruntime-node, with all of a program's calls through one session.
 *
 *   npm run check:programs -- FOLDER [DEVICE]...
 */

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as peer from "onnxruntime-node";
import * as ours from "../src/ort/index.ts";
import type { Runtime } from "./sessions.ts";

/** A null among numbers is NaN. */
type Call = Record<string, { type: "float32" | "string"; dims: number[]; data: (number | string | null)[] }>;

type Outcome = peer.Tensor[] | Error;

/** onnxruntime-node cannot return a map, so only tensors are fetched. */
async function outcomesOf(ort: Runtime, provider: string, path: string, calls: readonly Call[]): Promise<Outcome[]> {
  const session = await ort.InferenceSession.create(path, {
    executionProviders: [provider],
    logSeverityLevel: 4,
  }).catch((error: Error) => error);
  if (session instanceof Error) return calls.map(() => session);
  const names = session.outputMetadata.filter(({ isTensor }) => isTensor).map(({ name }) => name);
  const outcomes: Outcome[] = [];
  for (const call of calls) {
    const feeds = Object.entries(call).map(([name, { type, dims, data }]) => [
      name,
      new ort.Tensor(type, data.map((x) => x ?? NaN) as number[], dims),
    ]);
    const running = session.run(Object.fromEntries(feeds), names, { logSeverityLevel: 4 });
    outcomes.push(
      await running.then(
        (outputs) => names.map((name) => outputs[name]),
        (error: Error) => error,
      ),
    );
  }
  await session.release();
  return outcomes;
}

function differenceOf(actual: Outcome, expected: readonly peer.Tensor[]): string | undefined {
  if (actual instanceof Error) return actual.message;
  return expected
    .map(({ type, dims, data }, i) => {
      const [got, wanted] = [`${actual[i].type}[${actual[i].dims}]`, `${type}[${dims}]`];
      if (got !== wanted) return `output ${i} is ${got}, not ${wanted}`;
      const isClose = (a: unknown, b: unknown): boolean =>
        Object.is(a, b) || (typeof b === "number" && Math.abs(Number(a) - b) <= 1e-5 + 1e-4 * Math.abs(b));
      const wrong = [...data].findIndex((element, at) => !isClose(actual[i].data[at], element));
      return wrong < 0 ? undefined : `output ${i} has ${actual[i].data[wrong]} at ${wrong}, not ${data[wrong]}`;
    })
    .find(Boolean);
}

const [folder, ...chosen] = process.argv.slice(2);
const devices = chosen.length > 0 ? chosen : ["native", "wasm", "reference"];
const names = readdirSync(folder).flatMap((file) => (file.endsWith(".json") ? file.slice(0, -5) : []));
const counts = { failed: 0, compared: 0, refused: 0 };
for (const name of names) {
  const [path, calls] = [join(folder, `${name}.onnx`), JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"))];
  const expected = await outcomesOf(peer, "cpu", path, calls);
  const refusals = expected.filter((outcome) => outcome instanceof Error).length;
  const faults =
    refusals > expected.length / 2
      ? [`the peer refuses it: ${expected.find((outcome) => outcome instanceof Error)}`]
      : [];
  for (const device of devices) {
    const actual = await outcomesOf(ours, device, path, calls);
    for (const [i, outcome] of expected.entries()) {
      const difference = outcome instanceof Error ? undefined : differenceOf(actual[i], outcome);
      if (difference) faults.push(`call ${i} on ${device}: ${difference}`);
    }
  }
  if (faults.length > 0) console.log(`FAILED ${name}: ${faults[0]}`);
  counts.failed += Number(faults.length > 0);
  counts.compared += expected.length - refusals;
  counts.refused += refusals;
}
console.log(
  `${counts.failed} of ${names.length} programs failed on ${devices.join(", ")}. ${counts.compared} calls were compared, and the peer refused ${counts.refused} more.`,
);
process.exitCode = counts.failed > 0 || names.length === 0 ? 1 : 0;
