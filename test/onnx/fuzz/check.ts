/** Compares a random model with ONNX Runtime, with all its inputs through one session. */

import { InferenceSession, Tensor } from "onnxruntime-node";
import { TensorkilnError } from "../../../src/error.ts";
import { storageOf } from "../../../src/graph/data.ts";
import { Random } from "../../random.ts";
import { load, valuesOf } from "../run.ts";
import { writeModel } from "../write.ts";
import { feedsOf, generate } from "./generate.ts";

export interface Trial {
  /** How many runs the peer finished, and so how many were compared. */
  compared: number;
  stepwise: boolean;
  fault?: string;
}

const spelt = (shape: readonly number[], elements: Iterable<unknown>) => `[${shape}] ${[...elements]}`;

/** Where the peer refuses a run, we may give a result or an error of our own, but must not crash. */
export async function check(seed: number, device: string): Promise<Trial> {
  const random = new Random(seed);
  const model = generate(random);
  const options = {
    intraOpNumThreads: 1,
    graphOptimizationLevel: "disabled",
    logSeverityLevel: 4,
    enableMemPattern: false,
  } as const;
  const peer = await InferenceSession.create(writeModel(model), options).catch(() => undefined);
  const { runner, run } = load(model, device);
  const trial: Trial = { compared: 0, stepwise: false };
  for (const [i, feeds] of feedsOf(random).entries()) {
    const tensors = Object.entries(feeds).map(([name, data]) => [
      name,
      new Tensor("float32", storageOf(data) as Float32Array, data.shape),
    ]);
    const results = await peer?.run(Object.fromEntries(tensors), { logSeverityLevel: 4 }).catch(() => undefined);
    const expected = results && Object.values(results).map(({ dims, data }) => spelt(dims, data))[0];
    trial.compared += Number(expected !== undefined);
    try {
      const [result] = run(feeds);
      const actual = spelt(result.shape, valuesOf(result));
      if (expected !== undefined && actual !== expected) trial.fault ??= `run ${i} gives ${actual}, not ${expected}`;
    } catch (error) {
      if (!(error instanceof TensorkilnError)) trial.fault ??= `run ${i} crashes: ${error.stack}`;
      else if (expected !== undefined) trial.fault ??= `run ${i} is refused: ${error.message}`;
    }
  }
  trial.stepwise = runner.compilations > runner.compiled.compilations;
  runner.dispose();
  await peer?.release();
  return trial;
}
