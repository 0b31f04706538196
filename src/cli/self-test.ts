/** A few small programs that between them use most of a back end, with the reference interpreter's results beside a device's. */

import { requestDevice } from "../devices/devices.ts";
import type { Finding } from "../devices/self-test-report.ts";
import * as tk from "../index.ts";

/** Large enough to be shared among threads, and no multiple of any vector. */
const [ROWS, DEPTH, COLUMNS] = [61, 72, 83];

const spread = (shape: readonly number[], scale: number): tk.Tensor => {
  const elements = Float32Array.from({ length: shape[0] * shape[1] }, (_, i) => scale * Math.sin(1 + i * i));
  return tk.tensor(elements, { shape, device: "reference" });
};

const PROGRAMS: Readonly<Record<string, (x: tk.Tensor, w: tk.Tensor) => tk.Tensor>> = {
  "product and softmax": (x, w) => x.matmul(w).softmax(),
  "product of bytes": (x, w) =>
    x.abs().mul(120).astype("uint8").astype("int32").matmul(w.mul(60).astype("int8").astype("int32")),
  "16-bit floats and elementary functions": (x) => x.astype("float16").astype("float32").tanh().add(x.exp()).sum(0),
  "sort, running total and gather": (x) => x.take(x.sum(1).argsort(), 0).cumsum(1),
};

/** The second round finds the helper threads asleep, and must wake them. */
const [ROUNDS, PAUSE_MS] = [2, 20];

export async function selfTest(device: string, threads: number): Promise<Finding[]> {
  await requestDevice(device);
  const feeds = { x: spread([ROWS, DEPTH], 2), w: spread([DEPTH, COLUMNS], 1) };
  const findings: Finding[] = [];
  for (const [name, f] of Object.entries(PROGRAMS)) {
    const traced = (on: string): tk.Program =>
      tk.trace(
        ({ x, w }) => ({ y: f(x, w) }),
        { x: { shape: ["rows", DEPTH] }, w: { shape: [DEPTH, COLUMNS] } },
        { device: on, threads },
      );
    const resultOf = async (program: tk.Program): Promise<number[]> =>
      Array.from<number | bigint, number>(await (await program.run(feeds)).y.data(), Number);
    const [reference, subject] = [traced("reference"), traced(device)];
    const expected = await resultOf(reference);
    for (let round = 0; round < ROUNDS; round++) {
      findings.push({ name, actual: await resultOf(subject), expected });
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    for (const program of [reference, subject]) program.dispose();
  }
  return findings;
}
