/** Folds integer operations as they are built, so that lowering can write address arithmetic without special cases. */

import { constantOf, isFloat, type Opcode, type Value } from "./ssa.ts";

const EVALUATE: Partial<Record<Opcode, (a: bigint, b: bigint) => bigint | boolean>> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0n ? 0n : a / b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shl: (a, b) => a << (b & 63n),
  shr: (a, b) => a >> (b & 63n),
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
};

const RIGHT_IDENTITY: Partial<Record<Opcode, number>> = {
  add: 0,
  addHalves: 0,
  sub: 0,
  or: 0,
  xor: 0,
  shl: 0,
  shr: 0,
  ushr: 0,
  mul: 1,
  div: 1,
};

/** An operand that the operation equals, or its constant value, or undefined if it must be computed. */
export function fold(opcode: Opcode, operands: readonly Value[]): Value | number | bigint | undefined {
  if (opcode === "select") {
    const condition = constantOf(operands[0]);
    if (condition === undefined) return operands[1] === operands[2] ? operands[1] : undefined;
    return operands[condition ? 1 : 2];
  }
  if (opcode === "sub" && operands[0] === operands[1] && !isFloat(operands[0].type)) return 0;
  if (operands.length !== 2 || isFloat(operands[0].type)) return undefined;
  const b = constantOf(operands[1]);
  if (b === undefined) return undefined;
  if (b === RIGHT_IDENTITY[opcode]) return operands[0];
  if (b === 0 && (opcode === "mul" || opcode === "and")) return 0;
  const a = constantOf(operands[0]);
  const evaluate = a === undefined ? undefined : EVALUATE[opcode];
  return evaluate && BigInt(evaluate(BigInt(a as number | bigint), BigInt(b)));
}
