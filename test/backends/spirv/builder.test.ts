import { expect, test } from "vitest";
import { disassemble, ModuleBuilder, parse, SpvAmdGcnShaderOp, serialize } from "../../../src/spirv-entry.ts";
import { refusal } from "../../scratch.ts";
import { HAS_TOOLS, validate } from "./tools.ts";

/** A builder inside a function, with some types and values. */
function begin() {
  const b = new ModuleBuilder();
  const nothing = b.add("OpTypeVoid");
  const main = b.add("OpFunction", nothing, "None", b.add("OpTypeFunction", nothing));
  b.add("OpLabel");
  const [f32, u32, u64, i64] = [
    ["OpTypeFloat", 32],
    ["OpTypeInt", 32, 0],
    ["OpTypeInt", 64, 0],
    ["OpTypeInt", 64, 1],
  ].map((type) => b.add(...type));
  const vector = (type, count) => b.add("OpTypeVector", type, count);
  const zero = (type) => b.add("OpConstantNull", type);
  const amd = (type, ...rest) => b.add("OpExtInst", type, b.import("SPV_AMD_gcn_shader"), ...rest);
  const finish = () => {
    b.add("OpReturn");
    b.add("OpFunctionEnd");
    b.add("OpExecutionMode", main, "LocalSize", 1, 1, 1);
    b.add("OpEntryPoint", "GLCompute", main, "main");
    b.add("OpMemoryModel", "Logical", "GLSL450");
    for (const capability of ["Shader", "Int64", "Shader"]) b.add("OpCapability", capability);
    return b.finish();
  };
  return { b, f32, u32, u64, i64, vector, zero, amd, finish };
}

test("the AMD instructions have their numbers", () => {
  expect(SpvAmdGcnShaderOp).toMatchObject({ CubeFaceIndexAMD: 1, CubeFaceCoordAMD: 2, TimeAMD: 3 });
  expect([1, 2, 3].map(SpvAmdGcnShaderOp.fromU32)).toEqual([1, 2, 3]);
  for (const other of [0, 4, -1, 1.5, 2 ** 32 + 1, Number.NaN])
    expect(SpvAmdGcnShaderOp.fromU32(other)).toBeUndefined();
});

test.skipIf(!HAS_TOOLS)("instructions find their sections, whatever order they come in", () => {
  const { b, f32, u64, vector, zero, amd, finish } = begin();
  const local = b.add("OpVariable", b.add("OpTypePointer", "Function", f32), "Function");
  const global = b.add("OpVariable", b.add("OpTypePointer", "Private", f32), "Private");
  const face = amd(f32, SpvAmdGcnShaderOp.CubeFaceIndexAMD, zero(vector(f32, 3)));
  amd(vector(f32, 2), SpvAmdGcnShaderOp.CubeFaceCoordAMD, zero(vector(f32, 3)));
  amd(u64, SpvAmdGcnShaderOp.TimeAMD);
  b.add("OpDecorate", face, "RelaxedPrecision");
  b.add("OpName", face, "face");
  b.add("OpStore", local, face, "Aligned|Volatile", 4);
  b.add("OpStore", global, face);
  const module = finish();
  validate(serialize(module));
  expect(parse(serialize(module))).toEqual(module);
  expect(disassemble(module).match(/CubeFace\w+|TimeAMD|OpCapability \w+|Volatile.*/g)).toEqual([
    ...["OpCapability Shader", "OpCapability Int64"],
    ...["CubeFaceIndexAMD", "CubeFaceCoordAMD", "TimeAMD", "Volatile|Aligned 4"],
  ]);
});

test("constants are shared by their bits, and structures never", () => {
  const { b, f32, u32 } = begin();
  expect(b.add("OpConstant", u32, -1)).toBe(b.add("OpConstant", u32, 0xffffffffn));
  expect(b.add("OpConstant", f32, 0.1)).toBe(b.add("OpConstant", f32, Math.fround(0.1)));
  expect(b.add("OpConstant", f32, -0)).not.toBe(b.add("OpConstant", f32, 0));
  expect(b.add("OpTypeStruct", f32)).not.toBe(b.add("OpTypeStruct", f32));
});

test.each([
  [(s) => s.amd(s.u32, "CubeFaceIndexAMD", s.zero(s.vector(s.f32, 3))), "CubeFaceIndexAMD gives float32, not uint32"],
  [(s) => s.amd(s.f32, "CubeFaceCoordAMD", s.zero(s.vector(s.f32, 3))), "gives a vector of 2 × float32, not float32"],
  [(s) => s.amd(s.f32, 1, s.zero(s.vector(s.f32, 4))), /takes a vector of 3 × float32, but %\d+ is a vector of 4/],
  [(s) => s.amd(s.f32, 1, s.zero(s.vector(s.u32, 3))), "is a vector of 3 × uint32"],
  [(s) => s.amd(s.f32, 1, s.zero(s.b.add("OpTypePointer", "Function", s.vector(s.f32, 3)))), "is OpTypePointer"],
  [(s) => s.amd(s.f32, 1, s.b.id()), "is of no known type"],
  [(s) => s.amd(s.f32, 1), "operand 3 (id) is missing"],
  [(s) => s.amd(s.i64, "TimeAMD"), "TimeAMD gives uint64, not int64"],
  [(s) => s.amd(s.u64, "TimeAMD", s.zero(s.f32)), "too many operands"],
  [(s) => s.amd(s.u64, 4), "4 is no SPV_AMD_gcn_shader"],
  [(s) => s.b.add("OpFrobnicate"), "OpFrobnicate: there is no such instruction"],
  [(s) => s.b.add("OpCapability", "Shaders"), 'argument 1 must be a name in Capability, not "Shaders"'],
  [(s) => s.b.add("OpName", "x", s.f32), 'argument 1 must be an id or a 32-bit literal, not "x"'],
  [(s) => s.b.add("OpConstant", s.u32, 2 ** 32), "must be an integer of 32 bits, not 4294967296"],
  [(s) => s.b.add("OpConstant", s.u32, 0.5), "must be an integer of 32 bits, not 0.5"],
  [(s) => s.b.define(s.f32, "OpLabel"), "is already defined"],
  [(s) => s.b.define(999, "OpLabel"), "%999 did not come from id()"],
  [(s) => s.b.add("OpBranch", s.b.id()) || s.finish(), /finish: OpBranch uses %\d+, which nothing defines/],
])("a wrong instruction is refused: %#", async (act, message) => {
  const said = await refusal(() => act(begin()));
  expect(said).toMatch(/^argument: ModuleBuilder: /);
  expect(said).toMatch(message);
});
