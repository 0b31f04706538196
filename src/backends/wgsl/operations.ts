/** The SSA's constants and pure operations as WGSL expressions. */

import { present } from "../../error.ts";
import type { Constant, Opcode, Operation, ScalarType } from "../../ssa/ssa.ts";

type Template = (operands: readonly string[], type: ScalarType) => string;

/** The name of an `i32` that is 0, though no compiler can know that. */
export const ZERO = "zero";

export const call = (name: string, ...operands: readonly string[]): string => `${name}(${operands.join(", ")})`;

const infix =
  (operator: string): Template =>
  ([a, b]) =>
    `${a} ${operator} ${b}`;

const unsigned =
  (operator: string): Template =>
  ([a, b], type) =>
    `${type}(u32(${a}) ${operator} u32(${b}))`;

const hidden = (bits: string): string => `bitcast<f32>(${bits} ^ ${ZERO})`;

/** The functions that WGSL has under the same name. */
const BUILTINS = ["min", "max", "abs", "sqrt", "floor", "ceil", "trunc", "round", "fma"] as const;

const TEMPLATES: Partial<Record<Opcode, Template>> = {
  ...Object.fromEntries(BUILTINS.map((name) => [name, (operands: readonly string[]) => call(name, ...operands)])),
  add: infix("+"),
  sub: infix("-"),
  mul: infix("*"),
  div: infix("/"),
  rem: infix("%"),
  udiv: unsigned("/"),
  urem: unsigned("%"),
  and: infix("&"),
  or: infix("|"),
  xor: (operands, type) => infix(type === "bool" ? "!=" : "^")(operands, type),
  shl: ([a, b]) => `${a} << u32(${b})`,
  shr: ([a, b]) => `${a} >> u32(${b})`,
  ushr: unsigned(">>"),
  eq: infix("=="),
  ne: infix("!="),
  lt: infix("<"),
  le: infix("<="),
  ult: unsigned("<"),
  ule: unsigned("<="),
  neg: ([a]) => `-${a}`,
  select: ([condition, a, b]) => call("select", b, a, condition),
  convert: ([a], type) => call(type, a),
  bitcast: ([a], type) => call(`bitcast<${type}>`, a),
  opaque: ([a]) => hidden(`bitcast<i32>(${a})`),
  widenHalf: ([a]) => `unpack2x16float(u32(${a})).x`,
  dotQuads: ([a, b]) => `dot4I8Packed(u32(${a}), u32(${b}))`,
};

/** The operands are names, so no expression needs parentheses. */
export function translateOperation({ opcode, result }: Operation, operands: readonly string[]): string {
  return present(TEMPLATES[opcode], `${opcode} in WGSL`)(operands, result.type);
}

/**
 * WGSL has no literal for NaN or infinity, and its compilers take x·0 for 0 and -0 for 0. So only normal floats are
 * written as numbers, with the digits of the double that they equal.
 */
export function translateConstant({ result: { type }, value }: Constant): string {
  if (type === "bool") return String(value === 1);
  if (type === "i32") return `i32(${value})`;
  const magnitude = Math.abs(Number(value));
  if (magnitude >= 2 ** -126 && magnitude < Infinity) return `${value}f`;
  return hidden(String(new Int32Array(Float32Array.of(Number(value)).buffer)[0]));
}
