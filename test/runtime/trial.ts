/** Runs a small function on a device and on the reference. */

import { expect } from "vitest";
import { countOf, fetchDataSync, fromElements, type TensorData } from "../../src/graph/data.ts";
import type { DType } from "../../src/graph/dtype.ts";
import type { Source } from "../../src/optimize/specialize.ts";
import { Compiled } from "../../src/variants/compiled.ts";
import { isGpu } from "../devices.ts";
import { type Agreement, difference, isSubnormal } from "./compare.ts";
import { INSTRUCTION_SETS, openTarget } from "./targets.ts";

/** Whole numbers from 0 to 6, with a period that no tile or vector shares. */
export const digits = (dtype: DType, ...shape: number[]): TensorData =>
  fromElements(
    dtype,
    shape,
    Array.from({ length: countOf(shape) }, (_, i) => ((i % 1009) * 5 + 3) % 7),
  );

/** Every axis of its inputs is a symbol. */
export const compile = (device: string, expand: Source["expand"]): Compiled =>
  new Compiled({ declared: [], expand }, openTarget(device));

export function runOnce(device: string, expand: Source["expand"], inputs: readonly TensorData[]): TensorData[] {
  const compiled = compile(device, expand);
  try {
    return compiled.runSync(inputs, { threads: 1 }).map(fetchDataSync);
  } finally {
    compiled.dispose();
  }
}

/** Expects every target to give the reference's results for each call. */
export function expectAgreement(
  what: string,
  expand: Source["expand"],
  calls: readonly TensorData[][],
  agree: Agreement,
  targets: readonly string[] = INSTRUCTION_SETS,
): void {
  const programs = ["reference", ...targets].map((device) => compile(device, expand));
  for (const inputs of calls) {
    const [expected, ...others] = programs.map((program) => program.runSync(inputs, { threads: 2 }).map(fetchDataSync));
    for (const [i, results] of others.entries()) {
      for (const [output, result] of results.entries()) {
        const operands = inputs.filter(({ shape }) => shape.join() === result.shape.join());
        // Vulkan and WGSL both let a subnormal result become zero.
        const orFlushed: Agreement = (a, b, at) => agree(a, b, at) || (a === 0 && isSubnormal(b, result.dtype));
        const problem = difference(result, expected[output], isGpu(targets[i]) ? orFlushed : agree, operands);
        expect.soft(problem, `${what} on ${targets[i]}, output ${output}`).toBeUndefined();
      }
    }
  }
  for (const program of programs) program.dispose();
}
