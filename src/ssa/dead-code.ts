/** Removes the instructions whose results nothing uses. */

import { type Block, type Instruction, operandsOf } from "./ssa.ts";

/** Walks backward, so each use is counted in `useCounts` before its definition is judged. */
export function removeDeadCode(block: Block, useCounts: Uint32Array): Block {
  const live: Instruction[] = [];
  for (const instruction of block.instructions.toReversed()) {
    const { kind } = instruction;
    const removable = kind === "constant" || kind === "operation" || kind === "load" || kind === "functionAddress";
    if (removable && useCounts[instruction.result.id] === 0) continue;
    for (const operand of operandsOf(instruction)) useCounts[operand.id]++;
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
