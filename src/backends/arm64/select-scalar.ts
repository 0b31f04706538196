/** Instructions for operations on scalars. */

import { invariant } from "../../error.ts";
import { COMPARISONS, constantOf, isFloat, type Opcode, type Operation, type Value } from "../../ssa/ssa.ts";
import { general, immediate } from "../machine/assembly.ts";
import { define, type MachineOperand, machine, type Test, use } from "../machine/machine.ts";
import { fitsTwelve } from "./encode.ts";
import { SPARE } from "./instructions.ts";
import type { Selector } from "./selector.ts";
import { conditionCode } from "./sequences.ts";

type ByOpcode = Readonly<Partial<Record<Opcode, string>>>;

const INTEGER_CONDITIONS: ByOpcode = { eq: "eq", ne: "ne", lt: "lt", le: "le", ult: "lo", ule: "ls" };
/** Of these only `ne` holds for operands that are unordered. */
const FLOAT_CONDITIONS: ByOpcode = { eq: "eq", ne: "ne", lt: "mi", le: "ls" };

const INTEGER_INSTRUCTIONS: ByOpcode = {
  ...{ add: "add", sub: "sub", mul: "mul", div: "sdiv", udiv: "udiv", and: "and", or: "orr", xor: "eor" },
  ...{ shl: "lsl", shr: "asr", ushr: "lsr" },
};

/** For vectors too. */
export const FLOAT_INSTRUCTIONS: ByOpcode = {
  ...{ add: "fadd", sub: "fsub", mul: "fmul", div: "fdiv", neg: "fneg", abs: "fabs", sqrt: "fsqrt" },
  ...{ round: "frintn", floor: "frintm", ceil: "frintp", trunc: "frintz" },
};

/** How to branch on a scalar bool. A comparison is done again here, which is cheaper than keeping its result. */
export function selectTest(s: Selector, condition: Value): Test {
  const { definition } = condition;
  if (definition?.kind !== "operation" || !COMPARISONS.has(definition.opcode)) {
    return { instruction: machine("cmp #", [s.in(condition), immediate(0)]), condition: "ne" };
  }
  const {
    opcode,
    operands: [a, b],
  } = definition;
  if (isFloat(a.type))
    return { instruction: machine("fcmp", [s.in(a), s.in(b)]), condition: FLOAT_CONDITIONS[opcode] as string };
  const [mnemonic, right] = withImmediate(s, b, "cmp", "cmn");
  return { instruction: machine(mnemonic, [s.in(a), right]), condition: INTEGER_CONDITIONS[opcode] as string };
}

/** A small constant goes in the instruction, or its opposite in the `opposite` one. */
function withImmediate(s: Selector, value: Value, mnemonic: string, opposite: string): [string, MachineOperand] {
  const known = constantOf(value) ?? Number.NaN;
  if (fitsTwelve(known)) return [`${mnemonic} #`, immediate(known)];
  return fitsTwelve(-known) ? [`${opposite} #`, immediate(-known)] : [mnemonic, s.in(value)];
}

/** Sets the flags, and gives the condition that then means "true". */
function flagsFor(s: Selector, condition: Value): MachineOperand {
  const test = selectTest(s, condition);
  s.items.push(test.instruction);
  return conditionCode(test.condition);
}

export function selectScalar(s: Selector, { opcode, operands, result }: Operation): void {
  const [a, b, c] = operands;
  const [out, floats] = [define(s.of(result)), isFloat(result.type)];
  const simple = (floats ? FLOAT_INSTRUCTIONS : INTEGER_INSTRUCTIONS)[opcode];
  if (COMPARISONS.has(opcode)) s.emit("cset", out, flagsFor(s, result));
  else if (!floats && (opcode === "add" || opcode === "sub")) {
    const [mnemonic, right] = withImmediate(s, b, opcode, opcode === "add" ? "sub" : "add");
    s.emit(mnemonic, out, s.in(a), right);
  } else if (["shl", "shr", "ushr"].includes(opcode) && constantOf(b) !== undefined) {
    s.emit(`${simple} #`, out, s.in(a), immediate(Number(constantOf(b)) & (out.bits - 1)));
  } else if (simple) s.emit(simple, out, ...operands.map((operand) => use(s.of(operand), out.bits)));
  else {
    switch (opcode) {
      case "rem":
      case "urem":
        s.emit(opcode === "rem" ? "sdiv" : "udiv", general(SPARE, out.bits), s.in(a), s.in(b));
        s.emit("msub", out, general(SPARE, out.bits), s.in(b), s.in(a));
        break;
      case "fma":
        s.emit("fmadd", out, s.in(a), s.in(b), s.in(c));
        break;
      case "min":
      case "max":
        s.emit("fcmp", ...(opcode === "min" ? [b, a] : [a, b]).map((operand) => s.in(operand)));
        s.emit("fcsel", out, s.in(b), s.in(a), conditionCode("mi"));
        break;
      case "select":
        s.emit(floats ? "fcsel" : "csel", out, s.in(b), s.in(c), flagsFor(s, a));
        break;
      case "convert":
        if (isFloat(a.type)) s.emit(floats ? `fcvt ${out.bits === 64 ? "d" : "s"}` : "fcvtzs", out, s.in(a));
        else if (floats) s.emit("scvtf", out, s.in(a));
        else s.emit(out.bits === 64 ? "sxtw" : "mov", out, use(s.of(a), 32));
        break;
      case "uconvert":
        s.emit("mov", define(s.of(result), undefined, 32), s.in(a));
        break;
      case "bitcast":
      case "firstLane":
        if (floats) s.emit(a.vector ? "mov v" : "fmov to", out, s.in(a));
        else s.emit("fmov from", out, use(s.of(a), out.bits));
        break;
      case "any":
        s.emit("fmov from", general(SPARE, 32), use(s.compute(32, "umaxv", s.in(a))));
        s.emit("lsr #", out, general(SPARE, 32), immediate(31));
        break;
      default:
        invariant(false, `no scalar ${opcode}`);
    }
  }
}
