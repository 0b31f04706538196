/** SPV_AMD_gcn_shader. Its types are checked here, because spirv-val accepts any. */

import { type Definitions, type Id, type Instruction, numberTypeOf, typeOf } from "./module.ts";

/** The name of both the extension and its instruction set. */
export const AMD_GCN_SHADER = "SPV_AMD_gcn_shader";

export type SpvAmdGcnShaderOp = 1 | 2 | 3;

/** The numbers of the instructions in `SPV_AMD_gcn_shader`. */
export const SpvAmdGcnShaderOp = Object.freeze({
  CubeFaceIndexAMD: 1,
  CubeFaceCoordAMD: 2,
  TimeAMD: 3,
  /** The instruction with this number, if there is one. */
  fromU32: (n: number): SpvAmdGcnShaderOp | undefined => (n === 1 || n === 2 || n === 3 ? n : undefined),
} as const);

const DIRECTION = "a vector of 3 × float32";

const SIGNATURES: Readonly<Record<string, { readonly result: string; readonly operand?: string }>> = {
  CubeFaceIndexAMD: { result: "float32", operand: DIRECTION },
  CubeFaceCoordAMD: { result: "a vector of 2 × float32", operand: DIRECTION },
  TimeAMD: { result: "uint64" },
};

function describeScalar(type: Instruction | undefined): string {
  const number = numberTypeOf(type);
  if (number === undefined) return type?.opcode ?? "of no known type";
  return `${{ unsigned: "uint", signed: "int", float: "float" }[number.kind]}${number.width}`;
}

function describe(type: Instruction | undefined, definitions: Definitions): string {
  if (type?.opcode !== "OpTypeVector") return describeScalar(type);
  const [component, count] = type.operands;
  return `a vector of ${count.value} × ${describeScalar(definitions.get(component.value as Id))}`;
}

/** What is wrong with the types of an `OpExtInst`, if it is of this set and anything is. */
export function amdTypeFault({ type, operands }: Instruction, definitions: Definitions): string | undefined {
  const [, instruction, argument] = operands;
  if (instruction.kind !== "enumerant" || instruction.enumeration !== AMD_GCN_SHADER) return undefined;
  const { result, operand } = SIGNATURES[instruction.value];
  const declared = describe(definitions.get(type as Id), definitions);
  if (declared !== result) return `${instruction.value} gives ${result}, not ${declared}`;
  const given = operand && describe(typeOf(definitions, argument.value as Id), definitions);
  return given === operand ? undefined : `${instruction.value} takes ${operand}, but %${argument.value} is ${given}`;
}
