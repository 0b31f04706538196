/**
 * Whether a module is whole. A binary has no length and no checksum, so one that is cut between two instructions shows
 * only in what it then lacks. Types and control flow are left to spirv-val.
 */

import type { Id, Instruction, Module, Operand } from "./module.ts";

/** The first thing that is wrong, if any is. */
export function structuralFault({ bound, instructions }: Module): string | undefined {
  const defined = new Set<Id>();
  let open: Id | undefined;
  for (const { opcode, result } of instructions) {
    if (result !== undefined) {
      if (result === 0 || result >= bound) return `${opcode} defines %${result}, but ids run from 1 to ${bound - 1}`;
      if (defined.has(result)) return `%${result} is defined twice`;
      defined.add(result);
    }
    if (opcode === "OpFunction") {
      if (open !== undefined) break;
      open = result;
    } else if (opcode === "OpFunctionEnd") {
      if (open === undefined) return "an OpFunctionEnd is outside any function";
      open = undefined;
    }
  }
  if (open !== undefined) return `function %${open} has no OpFunctionEnd`;

  if (!instructions.some(({ opcode }) => opcode === "OpMemoryModel")) return "it has no OpMemoryModel";
  const usable = ({ opcode, operands }: Instruction): boolean =>
    opcode === "OpEntryPoint" || (opcode === "OpCapability" && operands[0].value === "Linkage");
  if (!instructions.some(usable)) return "it has neither an OpEntryPoint nor the Linkage capability";

  const undefinedId = ({ kind, value }: Operand): boolean => kind === "id" && !defined.has(value);
  for (const { opcode, type, operands } of instructions) {
    const missing = type === undefined || defined.has(type) ? operands.find(undefinedId)?.value : type;
    if (missing !== undefined) return `${opcode} uses %${missing}, which nothing defines`;
  }
  return undefined;
}
