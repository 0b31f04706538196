/** Instructions for operations whose result is in a general register. rax and rdx are never allocated, and serve here. */

import { invariant } from "../../error.ts";
import { COMPARISONS, constantOf, isFloat, type Opcode, type Operation, type Value } from "../../ssa/ssa.ts";
import { general, immediate } from "../machine/assembly.ts";
import { based, define, machine, type Test, use, useAnywhere } from "../machine/machine.ts";
import { scalarBits } from "../machine/selector.ts";
import { K1, RAX, RDX } from "./assembly.ts";
import { setMaskRegister } from "./select-vector.ts";
import { type Selector, suffixOf } from "./selector.ts";

const INTEGER_CONDITIONS: Partial<Record<Opcode, string>> = {
  eq: "e",
  ne: "ne",
  lt: "l",
  le: "le",
  ult: "b",
  ule: "be",
};
const SHIFTS: Partial<Record<Opcode, string>> = { shl: "shl", shr: "sar", ushr: "shr" };

/** How to branch on a scalar bool. A comparison is done again here, which is cheaper than keeping its result. */
export function selectTest(s: Selector, condition: Value): Test {
  const { definition } = condition;
  const direct = definition?.kind === "operation" ? comparisonTest(s, definition) : undefined;
  return direct ?? { instruction: machine("cmp", [useAnywhere(s.of(condition)), immediate(0)]), condition: "ne" };
}

function comparisonTest(s: Selector, { opcode, operands: { 0: a, 1: b } }: Operation): Test | undefined {
  if (!COMPARISONS.has(opcode)) return undefined;
  if (!isFloat(a.type)) {
    return {
      instruction: machine("cmp", [use(s.of(a)), s.immediateOr(b)]),
      condition: INTEGER_CONDITIONS[opcode] as string,
    };
  }
  // Unordered operands set the carry flag, so "above" is false for NaN, as it must be. Equality needs two flags.
  if (opcode === "eq" || opcode === "ne") return undefined;
  const instruction = machine(`vucomi${suffixOf(a)}`, [use(s.of(b)), useAnywhere(s.of(a))]);
  return { instruction, condition: opcode === "lt" ? "a" : "ae" };
}

export function selectScalar(s: Selector, operation: Operation): void {
  const { opcode, operands } = operation;
  const { 0: a, 1: b, 2: c } = operands;
  const result = s.of(operation.result);
  const { bits } = result;
  const setResult = (condition: string): void => {
    s.emit(`set${condition}`, general(RAX, 8));
    s.emit("movzx", define(result), general(RAX, 8));
  };

  switch (opcode) {
    case "add":
    case "sub":
    case "and":
    case "or":
    case "xor": {
      const right = s.immediateOr(b);
      if (opcode === "add" && right.kind === "immediate")
        s.emit("lea", define(result), based(s.of(a), Number(right.value) | 0, bits));
      else s.emit(opcode, define(result, s.of(a)), right);
      return;
    }
    case "mul": {
      const right = s.immediateOr(b);
      if (right.kind === "immediate") s.emit("imul", define(result), useAnywhere(s.of(a)), right);
      else s.emit("imul", define(result, s.of(a)), right);
      return;
    }
    case "shl":
    case "shr":
    case "ushr": {
      const count = constantOf(b);
      if (count === undefined) s.emit(`${SHIFTS[opcode]}x`, define(result), useAnywhere(s.of(a)), use(s.of(b)));
      else s.emit(SHIFTS[opcode] as string, define(result, s.of(a)), immediate(Number(count) & (bits - 1)));
      return;
    }
    case "div":
    case "rem":
    case "udiv":
    case "urem": {
      const signed = opcode === "div" || opcode === "rem";
      s.emit("mov", general(RAX, bits), useAnywhere(s.of(a)));
      if (signed) s.emit(bits === 64 ? "cqo" : "cdq");
      else s.emit("mov", general(RDX, 32), immediate(0));
      s.emit(signed ? "idiv" : "div", useAnywhere(s.of(b)));
      s.emit("mov", define(result), general(opcode.endsWith("div") ? RAX : RDX, bits));
      return;
    }
    case "eq":
    case "ne":
    case "lt":
    case "le":
    case "ult":
    case "ule": {
      const test = comparisonTest(s, operation);
      if (test) {
        s.items.push(test.instruction);
        setResult(test.condition);
        return;
      }
      s.emit(`vucomi${suffixOf(a)}`, use(s.of(a)), useAnywhere(s.of(b)));
      s.emit("sete", general(RAX, 8));
      s.emit("setnp", general(RDX, 8));
      s.emit("and", general(RAX, 32), general(RDX, 32));
      s.emit("and", general(RAX, 32), immediate(1));
      setResult(opcode === "eq" ? "ne" : "e");
      return;
    }
    case "select": {
      const { instruction, condition } = selectTest(s, a);
      s.items.push(instruction);
      s.emit(`cmov${condition}`, define(result, s.of(c)), useAnywhere(s.of(b)));
      return;
    }
    case "convert":
      if (isFloat(a.type)) s.emit(`vcvtt${suffixOf(a)}2si`, define(result), use(s.of(a)));
      else s.emit(bits === 64 ? "movsxd" : "mov", define(result), useAnywhere(s.of(a), 32));
      return;
    case "uconvert":
      s.emit("mov", define(result, undefined, 32), useAnywhere(s.of(a)));
      return;
    case "bitcast":
    case "firstLane":
      invariant(a.type !== "bool", "a mask is reduced with any");
      s.emit(bits === 64 ? "vmovq" : "vmovd", define(result), use(s.of(a), scalarBits(a.type)));
      return;
    case "any":
      if (s.avx512) setMaskRegister(s, a);
      s.emit(s.avx512 ? "kmovw" : "vmovmskps", general(RAX, 32), s.avx512 ? K1 : use(s.of(a)));
      s.emit("test", general(RAX, 32), general(RAX, 32));
      setResult("ne");
      return;
    default:
      invariant(false, `no scalar integer ${opcode}`);
  }
}
