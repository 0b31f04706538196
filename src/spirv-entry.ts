/** The `tensorkiln/spirv` entry. */

export { SpvAmdGcnShaderOp } from "./backends/spirv/amd.ts";
export { type Argument, ModuleBuilder } from "./backends/spirv/builder.ts";
export { type DisassemblyOptions, disassemble } from "./backends/spirv/disassemble.ts";
export type { Id, Instruction, Module, NumberType, Operand, Version } from "./backends/spirv/module.ts";
export { parse } from "./backends/spirv/parse.ts";
export { serialize } from "./backends/spirv/serialize.ts";
