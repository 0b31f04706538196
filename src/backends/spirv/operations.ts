/** The pure operations of the SSA as SPIR-V instructions. */

import { present } from "../../error.ts";
import { constantOf, isFloat, type Opcode, type Operation, type ScalarType, type Value } from "../../ssa/ssa.ts";
import type { Code } from "./code.ts";

type Names = Partial<Record<Opcode, string>>;

const ANY_TYPE: Names = { select: "OpSelect", bitcast: "OpBitcast" };

const BOOLEAN: Names = { ...ANY_TYPE, and: "OpLogicalAnd", or: "OpLogicalOr", xor: "OpLogicalNotEqual" };

const INTEGER: Names = {
  ...ANY_TYPE,
  add: "OpIAdd",
  sub: "OpISub",
  mul: "OpIMul",
  div: "OpSDiv",
  udiv: "OpUDiv",
  urem: "OpUMod",
  and: "OpBitwiseAnd",
  or: "OpBitwiseOr",
  xor: "OpBitwiseXor",
  shl: "OpShiftLeftLogical",
  shr: "OpShiftRightArithmetic",
  ushr: "OpShiftRightLogical",
  eq: "OpIEqual",
  ne: "OpINotEqual",
  lt: "OpSLessThan",
  le: "OpSLessThanEqual",
  ult: "OpULessThan",
  ule: "OpULessThanEqual",
  uconvert: "OpUConvert",
};

/** A name without the prefix is of GLSL.std.450. */
const FLOAT: Names = {
  ...ANY_TYPE,
  add: "OpFAdd",
  sub: "OpFSub",
  mul: "OpFMul",
  div: "OpFDiv",
  neg: "OpFNegate",
  opaque: "OpCopyObject",
  eq: "OpFOrdEqual",
  ne: "OpFUnordNotEqual",
  lt: "OpFOrdLessThan",
  le: "OpFOrdLessThanEqual",
  abs: "FAbs",
  sqrt: "Sqrt",
  floor: "Floor",
  ceil: "Ceil",
  trunc: "Trunc",
  round: "RoundEven",
  fma: "Fma",
};

/** Drivers would otherwise reassociate these, which undoes the math functions' range reductions and any `opaque`. */
const ROUNDED: ReadonlySet<Opcode> = new Set<Opcode>(["add", "sub", "mul", "div", "fma"]);

/**
 * Whether a value adds a term to a sum of products, which may be reordered. AMD chips before RDNA 2 do an exact `Fma` in
 * two instructions, so a matrix product would run at half speed.
 */
const accumulates = ({ definition }: Value): boolean =>
  definition?.kind === "operation" &&
  definition.opcode === "fma" &&
  definition.operands.every((operand) => constantOf(operand) === undefined);

const namesFor = (type: ScalarType): Names => (isFloat(type) ? FLOAT : type === "bool" ? BOOLEAN : INTEGER);

function conversion(from: ScalarType, to: ScalarType): string {
  if (isFloat(from)) return isFloat(to) ? "OpFConvert" : "OpConvertFToS";
  return isFloat(to) ? "OpConvertSToF" : "OpSConvert";
}

export function translateOperation(code: Code, { opcode, result, operands }: Operation): void {
  const { b, types } = code;
  const { type } = operands[0];
  const ids = operands.map(code.id);
  const [x, y] = ids;
  const nameOf = (wanted: Opcode): string => present(namesFor(type)[wanted], `${wanted} of ${type} in SPIR-V`);

  if (opcode === "convert") {
    code.assign(result, conversion(type, result.type), x);
  } else if (opcode === "min" || opcode === "max") {
    // FMin and FMax may give either operand when one is NaN.
    const replaces = b.add(nameOf("lt"), types.scalar("bool"), ...(opcode === "min" ? [y, x] : [x, y]));
    code.assign(result, "OpSelect", replaces, y, x);
  } else if (opcode === "widenHalf") {
    const pair = b.add("OpExtInst", types.vector("f32", 2), code.import("GLSL.std.450"), "UnpackHalf2x16", x);
    code.assign(result, "OpCompositeExtract", pair, 0);
  } else if (opcode === "packHalves") {
    // PackHalf2x16 may round toward zero, which biases a sum and hides an overflow.
    const halves = ids.map((id) => b.add("OpFConvert", types.half(), id));
    code.assign(result, "OpBitcast", b.add("OpCompositeConstruct", b.add("OpTypeVector", types.half(), 2), ...halves));
  } else if (opcode === "dotQuads") {
    for (const capability of ["DotProduct", "DotProductInput4x8BitPacked"])
      code.require(capability, "SPV_KHR_integer_dot_product");
    code.assign(result, "OpSDot", x, y, "PackedVectorFormat4x8Bit");
  } else if (opcode === "rem") {
    // Vulkan leaves OpSRem undefined when an operand is negative.
    const quotient = b.add("OpSDiv", types.scalar(type), x, y);
    code.assign(result, "OpISub", x, b.add("OpIMul", types.scalar(type), quotient, y));
  } else {
    const name = nameOf(opcode);
    if (name.startsWith("Op")) code.assign(result, name, ...ids);
    else code.assign(result, "OpExtInst", code.import("GLSL.std.450"), name, ...ids);
    if (isFloat(type) && ROUNDED.has(opcode) && !accumulates(result)) code.keepExact(result);
    if (opcode === "opaque" && accumulates(operands[0])) code.keepExact(operands[0]);
  }
}
