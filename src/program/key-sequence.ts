/** The keys that give each run of a model its own random numbers. They are an input, so they never cause a compilation. */

import { elementsOf, fetchDataSync, fromElements, type TensorData, type TensorHandle } from "../graph/data.ts";
import { RUN_KEYS } from "../onnx/run-keys.ts";

/** 2⁶⁴ over the golden ratio. Its multiples lie far apart, so the runs of nearby seeds never share a key. */
const STRIDE = 0x9e3779b97f4a7c15n;

export class KeySequence {
  private readonly seed: bigint;
  private runs = 0n;

  /** Without a seed, no two sequences are alike. */
  constructor(seed: number | bigint = crypto.getRandomValues(new BigUint64Array(1))[0]) {
    this.seed = BigInt(seed);
  }

  /** The keys of the next run, which stay its keys. */
  peek(): TensorData {
    const offset = this.runs * STRIDE;
    const words = [this.seed + offset, offset].flatMap((key) => [key >> 32n, key]);
    return fromElements(
      RUN_KEYS.dtype,
      RUN_KEYS.shape,
      words.map((word) => Number(BigInt.asUintN(32, word))),
    );
  }

  next(): TensorData {
    const keys = this.peek();
    this.runs++;
    return keys;
  }
}

/** For a run that goes a step at a time. Each step numbers its draws from 0, so it needs keys of its own. */
export function keysOfStep(keys: TensorHandle, step: number): TensorData {
  const words = Array.from<number | bigint, number>(
    elementsOf(fetchDataSync(keys)),
    (word) => Number(word) + Math.imul(step + 1, Number(STRIDE >> 32n)),
  );
  return fromElements(RUN_KEYS.dtype, RUN_KEYS.shape, words);
}
