/** Instructions for operations on vectors. A lane of a mask is all zeros or all ones. */

import { invariant } from "../../error.ts";
import { constantOf, isFloat, type Opcode, type Operation, type Value } from "../../ssa/ssa.ts";
import { general, immediate } from "../machine/assembly.ts";
import { define, type Reference, use, type Virtual } from "../machine/machine.ts";
import { SPARE } from "./instructions.ts";
import { FLOAT_INSTRUCTIONS } from "./select-scalar.ts";
import { forLanesOf, type Selector } from "./selector.ts";

const BITS = 128;

const LANE_INSTRUCTIONS: Readonly<Partial<Record<Opcode, string>>> = {
  add: "add",
  sub: "sub",
  mul: "mul",
  min: "smin",
  max: "smax",
  and: "and",
  or: "orr",
  xor: "eor",
};

export function selectVector(s: Selector, operation: Operation): void {
  const { opcode, operands, result: value } = operation;
  const [a, b, c] = operands;
  const result = s.of(value);
  const out = define(result);
  const simple = (isFloat(value.type) ? FLOAT_INSTRUCTIONS : LANE_INSTRUCTIONS)[opcode];
  if (opcode === "add" && (isDot(a) || isDot(b))) {
    const [dot, sum] = isDot(b) ? [b, a] : [a, b];
    addDot(s, define(result, s.of(sum)), dot.definition as Operation);
  } else if (simple === "fmul") multiply(s, simple, out, operands);
  else if (simple)
    s.emit(
      ["and", "orr", "eor"].includes(simple) ? `${simple} v` : forLanesOf(a, `${simple} v`),
      out,
      ...operands.map((operand) => s.in(operand)),
    );
  else {
    switch (opcode) {
      case "fma":
        multiply(s, "fmla", define(result, s.of(c)), operands);
        break;
      case "dotQuads":
      case "dotOctets":
        addDot(s, define(result, s.pattern([0], BITS)), operation);
        break;
      case "lowHalves":
      case "highHalves":
        s.emit(opcode === "lowHalves" ? "zip1" : "zip2", out, s.in(a), s.in(b));
        break;
      case "dotPairs":
        s.emit("addp v", out, ...["smull", "smull2"].map((half) => use(s.compute(BITS, half, s.in(a), s.in(b)))));
        break;
      case "min":
      case "max": {
        // Arm's own differ from the SSA's only for a NaN in the second operand, and for zeros of opposite signs.
        const [low, high] = opcode === "min" ? [b, a] : [a, b];
        if (constantOf(b)) s.emit(forLanesOf(a, `f${opcode} v`), out, s.in(a), s.in(b));
        else
          s.emit(
            "bsl v",
            define(result, s.compute(BITS, forLanesOf(a, "fcmgt v"), s.in(high), s.in(low))),
            s.in(b),
            s.in(a),
          );
        break;
      }
      case "shl":
      case "shr":
      case "ushr":
        shift(s, opcode, out, a, b);
        break;
      case "eq":
      case "lt":
      case "le":
        s.emit(
          forLanesOf(a, `${isFloat(a.type) ? "f" : ""}cm${{ eq: "eq", lt: "gt", le: "ge" }[opcode]} v`),
          out,
          s.in(b),
          s.in(a),
        );
        break;
      case "ne":
        s.emit(
          "mvn v",
          out,
          use(s.compute(BITS, forLanesOf(a, isFloat(a.type) ? "fcmeq v" : "cmeq v"), s.in(a), s.in(b))),
        );
        break;
      case "select":
        blend(s, operation, result);
        break;
      case "convert":
        s.emit(value.type === "f32" ? "scvtf v" : "fcvtzs v", out, s.in(a));
        break;
      case "bitcast":
        s.emit("mov v", out, s.in(a));
        break;
      case "splat":
        repeat(s, out, a);
        break;
      case "laneNumbers":
        s.emit("mov v", out, use(s.pattern([0, 1, 2, 3], BITS)));
        break;
      case "swap":
        if (constantOf(b) === 1) s.emit("rev64 v", out, s.in(a));
        else s.emit("ext 8", out, s.in(a), s.in(a));
        break;
      default:
        invariant(false, `no vector ${opcode}`);
    }
  }
}

const isDot = ({ definition }: Value): boolean =>
  definition?.kind === "operation" && (definition.opcode === "dotQuads" || definition.opcode === "dotOctets");

function addDot(s: Selector, sum: Reference, { opcode, operands }: Operation): void {
  if (opcode === "dotQuads") multiply(s, "sdot", sum, operands);
  else s.emit("smmla v", sum, ...operands.map((operand) => s.in(operand)));
}

/** A factor that is the same in every lane is read from its first, so nothing has to repeat it. */
function multiply(s: Selector, mnemonic: "fmul" | "fmla" | "sdot", out: Reference, [a, b]: readonly Value[]): void {
  const [whole, other] = s.isRepeated(b) ? [a, b] : [b, a];
  if (s.isRepeated(other)) s.emit(forLanesOf(a, `${mnemonic} lane`), out, s.in(whole), use(s.elementOf(other)));
  else s.emit(forLanesOf(a, `${mnemonic} v`), out, s.in(a), s.in(b));
}

/** By a register, a shift to the right is one to the left by a negative count. */
function shift(s: Selector, opcode: "shl" | "shr" | "ushr", out: Reference, x: Value, count: Value): void {
  const known = constantOf(count);
  if (known === 0) s.emit("mov v", out, s.in(x));
  else if (known !== undefined) s.emit(opcode === "shr" ? "sshr" : opcode, out, s.in(x), immediate(known));
  else
    s.emit(
      opcode === "shr" ? "sshl v" : "ushl v",
      out,
      s.in(x),
      opcode === "shl" ? s.in(count) : use(s.compute(BITS, "neg v", s.in(count))),
    );
}

/** Each form writes over one of its three operands, so the one is chosen that needs no copy. */
function blend(
  s: Selector,
  { operands: [mask, whenTrue, whenFalse], result: value }: Operation,
  result: Virtual,
): void {
  invariant(mask.vector, "a choice of vectors takes a mask");
  if (s.isExpendable(whenFalse, value)) s.emit("bit v", define(result, s.of(whenFalse)), s.in(whenTrue), s.in(mask));
  else if (s.isExpendable(whenTrue, value))
    s.emit("bif v", define(result, s.of(whenTrue)), s.in(whenFalse), s.in(mask));
  else s.emit("bsl v", define(result, s.of(mask)), s.in(whenTrue), s.in(whenFalse));
}

function repeat(s: Selector, out: Reference, x: Value): void {
  if (x.type !== "bool") s.emit(forLanesOf(x, isFloat(x.type) ? "dup lane" : "dup"), out, s.in(x));
  else {
    s.emit("neg", general(SPARE, 32), s.in(x));
    s.emit("dup", out, general(SPARE, 32));
  }
}
