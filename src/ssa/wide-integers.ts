/** Rebuilds a shader's function for a GPU that has no 64-bit integers, with each `i64` as two `i32`. */

import { invariant } from "../error.ts";
import { buildFunction, type SsaBuilder } from "./builder.ts";
import type { Wide } from "./integer-pairs.ts";
import * as wide from "./integer-pairs.ts";
import {
  type Block,
  blocksOf,
  type Instruction,
  type Operation,
  resultsOf,
  type SsaFunction,
  type Target,
  type Value,
} from "./ssa.ts";

const isWide = ({ type }: Value): boolean => type === "i64";

const hasWide = ({ instructions }: Block): boolean =>
  instructions.some((instruction) => resultsOf(instruction).some(isWide) || blocksOf(instruction).some(hasWide));

/** The function has no `f64`. The builder folds away the halves that are known, and drops those that are unused. */
export function splitWideIntegers(fn: SsaFunction, target: Target): SsaFunction {
  if (!hasWide(fn.body)) return fn;
  return buildFunction(fn.name, target, 0, (b) => {
    /** For each old value, by id, its new value or its two. */
    const parts: (readonly Value[])[] = [];
    const flatten = (values: readonly Value[]): Value[] => values.flatMap(({ id }) => parts[id]);
    const assign = (values: readonly Value[], flat: readonly Value[]): void => {
      const rest = [...flat];
      for (const value of values) parts[value.id] = rest.splice(0, isWide(value) ? 2 : 1);
    };

    const rebuildBlock = ({ instructions, yields }: Block): Value[] => {
      for (const instruction of instructions) assign(resultsOf(instruction), rebuild(instruction));
      return flatten(yields);
    };

    const rebuild = (instruction: Instruction): readonly Value[] => {
      switch (instruction.kind) {
        case "constant": {
          const { result, value } = instruction;
          if (!isWide(result)) return [b.constant(result.type, value)];
          return [0n, 32n].map((place) => b.constant("i32", BigInt(value) >> place));
        }
        case "operation": {
          const { opcode, operands, result } = instruction;
          if (!isWide(result) && !operands.some(isWide))
            return [b.operation(opcode, result.type, false, flatten(operands))];
          return splitOperation(
            b,
            instruction,
            operands.map(({ id }) => parts[id]),
          );
        }
        case "intrinsic": {
          const types = instruction.results.map(({ type }) => type);
          return b.intrinsic(instruction.operation, flatten(instruction.operands), types);
        }
        case "if": {
          const { condition, whenTrue, whenFalse } = instruction;
          return b.if(
            parts[condition.id][0],
            () => rebuildBlock(whenTrue),
            () => rebuildBlock(whenFalse),
          );
        }
        case "loop": {
          const { initial, parameters, body, repeat, enter } = instruction;
          const trip = (carried: readonly Value[]): { next: Value[]; repeat: Value } => {
            assign(parameters, carried);
            return { next: rebuildBlock(body), repeat: parts[repeat.id][0] };
          };
          return b.loop(flatten(initial), trip, enter && parts[enter.id][0]);
        }
        default:
          invariant(instruction.kind === "return", `a shader has a ${instruction.kind}`);
          return [];
      }
    };

    rebuildBlock(fn.body);
    return 0;
  });
}

function splitOperation(b: SsaBuilder, { opcode, operands, result }: Operation, [x, y, z]: readonly Wide[]): Wide {
  switch (opcode) {
    case "add":
      return wide.add(b, x, y);
    case "sub":
      return wide.subtract(b, x, y);
    case "mul":
      return wide.multiply(b, x, y);
    case "div":
    case "rem":
      return wide.divideSigned(b, opcode, x, y);
    case "udiv":
    case "urem":
      return wide.divideUnsigned(b, opcode, x, y);
    case "and":
    case "or":
    case "xor":
      return x.map((word, i) => b.arithmetic(opcode, word, y[i]));
    case "shl":
    case "shr":
    case "ushr":
      return wide.shift(b, opcode, x, y[0]);
    case "eq":
      return [wide.equal(b, x, y)];
    case "ne":
      return [b.not(wide.equal(b, x, y))];
    case "lt":
    case "ult":
      return [wide.less(b, opcode, x, y)];
    case "le":
    case "ule":
      return [b.not(wide.less(b, opcode === "le" ? "lt" : "ult", y, x))];
    case "select":
      return wide.select(b, x[0], y, z);
    case "uconvert":
      return wide.extendUnsigned(b, x[0]);
    default: {
      const other = (isWide(result) ? operands[0] : result).type;
      invariant(opcode === "convert" && other !== "f64", `${opcode} between i64 and ${other}`);
      if (other === "i32") return isWide(result) ? wide.extendSigned(b, x[0]) : [x[0]];
      return isWide(result) ? wide.fromFloat(b, x[0]) : [wide.toFloat(b, x)];
    }
  }
}
