/** Checks that each value is defined before it is used, and that control flow carries matching types. */

import { invariant } from "../error.ts";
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
