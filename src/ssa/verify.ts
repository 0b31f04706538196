/** Checks that each value is defined before it is used, and that control flow carries matching types. */

import { invariant } from "../error.ts";
import { type GpuTarget, isMatrixOperation, type Shader, type ShaderOperation } from "./shader.ts";
import { type Block, blocksOf, operandsOf, resultsOf, returns, type SsaFunction, type Value } from "./ssa.ts";

export function verifyFunction({ name, parameters, body }: SsaFunction): void {
  const visible = new Set<Value>(parameters);
  const needs = (values: readonly Value[]): void => {
    for (const value of values) invariant(visible.has(value), `${name}: %${value.id} is out of scope`);
  };
  const agree = (a: readonly Value[], b: readonly Value[]): void => {
    const alike = a.length === b.length && a.every((x, i) => x.type === b[i].type && x.vector === b[i].vector);
    invariant(alike, `${name}: control flow joins values of different types`);
  };

  const verifyBlock = (block: Block, own: readonly Value[], atEnd: readonly Value[]): void => {
    for (const value of own) visible.add(value);
    for (const instruction of block.instructions) {
      if (instruction.kind === "loop") {
        const { enter, initial, parameters: carried, repeat } = instruction;
        needs(enter ? [enter, ...initial] : initial);
        agree(initial, instruction.body.yields);
        verifyBlock(instruction.body, carried, [repeat]);
      } else if (instruction.kind === "if") {
        needs([instruction.condition]);
        for (const arm of blocksOf(instruction)) {
          if (!returns(arm)) agree(arm.yields, instruction.results);
          verifyBlock(arm, [], []);
        }
      } else {
        needs(operandsOf(instruction));
      }
      for (const result of resultsOf(instruction)) visible.add(result);
    }
    needs([...block.yields, ...atEnd]);
    for (const value of [...own, ...block.instructions.flatMap(resultsOf)]) visible.delete(value);
  };
  verifyBlock(body, [], []);
  invariant(returns(body), `${name}: no return`);
}

/** Checks a shader against a GPU's limits, and that all threads of a workgroup reach each barrier together. */
export function verifyShader({ fn, threads, sharedWords, writable }: Shader, target: GpuTarget): void {
  verifyFunction(fn);
  const fits = threads <= target.threads && sharedWords <= target.sharedWords && writable.length <= target.bindings;
  invariant(fits, `${fn.name}: over the GPU's limits`);

  /** The values that may differ between threads. It only grows, so passes are repeated until it stops. */
  const varying = new Set<Value>();
  const visit = (block: Block, diverged: boolean): void => {
    for (const instruction of block.instructions) {
      const vary = (values: readonly Value[], from: (i: number) => readonly (Value | undefined)[]): void => {
        for (const [i, value] of values.entries()) if (from(i).some((x) => x && varying.has(x))) varying.add(value);
      };
      if (instruction.kind === "if") {
        const { condition, whenTrue, whenFalse, results } = instruction;
        for (const arm of [whenTrue, whenFalse]) visit(arm, diverged || varying.has(condition));
        vary(results, (i) => [condition, whenTrue.yields[i], whenFalse.yields[i]]);
      } else if (instruction.kind === "loop") {
        const { enter, initial, parameters, body, repeat, results } = instruction;
        visit(body, diverged || varying.has(repeat) || (enter !== undefined && varying.has(enter)));
        for (const carried of [parameters, results]) vary(carried, (i) => [enter, repeat, initial[i], body.yields[i]]);
      } else if (instruction.kind === "intrinsic" && !isUniform(instruction.operation)) {
        const { name } = instruction.operation;
        const isJoint = name === "barrier" || name === "subgroupReduce" || isMatrixOperation(instruction.operation);
        invariant(!diverged || !isJoint, `${fn.name}: a divergent ${name}`);
        for (const result of instruction.results) varying.add(result);
      } else {
        vary(resultsOf(instruction), () => operandsOf(instruction));
      }
    }
  };
  for (let count = -1; count < varying.size; visit(fn.body, false)) count = varying.size;
}

const isUniform = (operation: ShaderOperation): boolean =>
  operation.name === "parameter" || (operation.name === "builtin" && operation.builtin.startsWith("group"));
