/** Removes the instructions whose results nothing uses. */

import { hasEffect } from "./shader.ts";
import { type Block, type Instruction, operandsOf, type Value } from "./ssa.ts";

/** Walks backward, so each use is counted in `useCounts` before its definition is judged. */
export function removeDeadCode(block: Block, useCounts: Uint32Array): Block {
  const live: Instruction[] = [];
  const { instructions } = block;
  const isUnused = ({ id }: Value): boolean => useCounts[id] === 0;
  for (let i = instructions.length - 1; i >= 0; i--) {
    const instruction = instructions[i];
    const { kind } = instruction;
    const removable = kind === "constant" || kind === "operation" || kind === "load" || kind === "functionAddress";
    if (removable && useCounts[instruction.result.id] === 0) continue;
    if (kind === "intrinsic" && !hasEffect(instruction.operation) && instruction.results.every(isUnused)) continue;
    const operands = operandsOf(instruction);
    for (let j = 0; j < operands.length; j++) useCounts[operands[j].id]++;
    if (kind === "loop") {
      live.push({ ...instruction, body: removeDeadCode(instruction.body, useCounts) });
    } else if (kind === "if") {
      const whenFalse = removeDeadCode(instruction.whenFalse, useCounts);
      live.push({ ...instruction, whenFalse, whenTrue: removeDeadCode(instruction.whenTrue, useCounts) });
    } else {
      live.push(instruction);
    }
  }
  return { instructions: live.reverse(), yields: block.yields };
}
