/** Removes the instructions whose results nothing uses. */

import { type Block, type Instruction, operandsOf } from "./ssa.ts";

/** Walks backward, so each use is counted in `useCounts` before its definition is judged. */
export function removeDeadCode(block: Block, useCounts: Uint32Array): Block {
  const live: Instruction[] = [];
  const { instructions } = block;
  for (let i = instructions.length - 1; i >= 0; i--) {
    const instruction = instructions[i];
    const { kind } = instruction;
    const removable = kind === "constant" || kind === "operation" || kind === "load" || kind === "functionAddress";
    if (removable && useCounts[instruction.result.id] === 0) continue;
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
