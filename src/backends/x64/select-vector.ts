/**
 * Instructions for operations whose result is in a vector register: all vectors, and scalar floats.
 * Masks are vectors on AVX-512 too, so k1 lives only from one instruction to the next and needs no allocation.
 */

import { invariant } from "../../error.ts";
import { COMPARISONS, constantOf, isFloat, type Opcode, type Operation, type Value } from "../../ssa/ssa.ts";
import { general, immediate } from "../machine/assembly.ts";
import { define, type Reference, use, useAnywhere, type Virtual } from "../machine/machine.ts";
import { scalarBits } from "../machine/selector.ts";
import { K1, RAX } from "./assembly.ts";
import { type Selector, suffixOf } from "./selector.ts";

const LANE_INSTRUCTIONS: Partial<Record<Opcode, string>> = {
  add: "vpaddd",
  sub: "vpsubd",
  mul: "vpmulld",
  min: "vpminsd",
  max: "vpmaxsd",
  and: "vandps",
  or: "vorps",
  xor: "vxorps",
  shl: "vpslld",
  shr: "vpsrad",
  ushr: "vpsrld",
  dotPairs: "vpmaddwd",
  dotBytePairs: "vpmaddubsw",
  addHalves: "vpaddw",
};

/** The immediates of vcmpps, which vpcmpd shares. */
const PREDICATES: Partial<Record<Opcode, number>> = { eq: 0, lt: 1, le: 2, ne: 4 };
/** Bit 3 silences the inexact exception. */
const ROUNDINGS: Partial<Record<Opcode, number>> = { round: 8, floor: 9, ceil: 10, trunc: 11 };
/** Shuffle controls that exchange neighbours, and halves, among four elements. */
const [SWAP_NEIGHBOURS, SWAP_HALVES] = [0xb1, 0x4e];

export function selectVector(s: Selector, operation: Operation): void {
  const { opcode, operands, result: value } = operation;
  const { 0: a, 1: b, 2: c } = operands;
  const result = s.of(value);
  const { bits } = result;
  const out = define(result);
  const suffix = suffixOf(value);
  /** A scalar instruction takes its upper lanes from a second source. */
  const unarySources = (): Reference[] => (value.vector ? [use(s.of(a))] : [use(s.of(a)), use(s.of(a))]);

  if (s.vnni && opcode === "add" && (isDot(a) || isDot(b))) {
    const [dot, sum] = isDot(b) ? [b, a] : [a, b];
    accumulateDot(s, dot.definition as Operation, result, s.of(sum));
    return;
  }
  switch (opcode) {
    case "add":
    case "sub":
    case "mul":
    case "div":
    case "and":
    case "or":
    case "xor": {
      const mnemonic = isFloat(value.type)
        ? `v${opcode}${suffix}`
        : forLanesOf(value, LANE_INSTRUCTIONS[opcode] as string);
      s.emit(mnemonic, out, use(s.of(a)), useAnywhere(s.of(b)));
      return;
    }
    case "min":
    case "max":
      // x86 gives its second source when the operands are unordered, and the SSA its first.
      if (isFloat(value.type)) s.emit(`v${opcode}${suffix}`, out, use(s.of(b)), useAnywhere(s.of(a)));
      else s.emit(LANE_INSTRUCTIONS[opcode] as string, out, use(s.of(a)), useAnywhere(s.of(b)));
      return;
    case "shl":
    case "shr":
    case "ushr": {
      const [mnemonic, count] = [LANE_INSTRUCTIONS[opcode] as string, constantOf(b)];
      if (count === undefined) s.emit(`${mnemonic.slice(0, -1)}vd`, out, use(s.of(a)), useAnywhere(s.of(b)));
      else s.emit(mnemonic, out, use(s.of(a)), immediate(Number(count)));
      return;
    }
    case "dotPairs":
    case "dotBytePairs":
    case "addHalves":
      s.emit(LANE_INSTRUCTIONS[opcode] as string, out, use(s.of(a)), useAnywhere(s.of(b)));
      return;
    case "dotQuads":
      if (s.vnni) {
        accumulateDot(s, operation, result, s.pattern([0], bits));
      } else {
        const pairs = s.compute(bits, "vpmaddubsw", use(s.of(a)), useAnywhere(s.of(b)));
        s.emit("vpmaddwd", out, use(pairs), useAnywhere(s.pattern([0x1_0001], bits)));
      }
      return;
    case "fma": {
      // The instruction overwrites a source, so prefer one that nothing else needs.
      const overwritten = s.isExpendable(b, value) ? b : a;
      if (s.isExpendable(c, value) || !s.isExpendable(overwritten, value)) {
        s.emit(`vfmadd231${suffix}`, define(result, s.of(c)), use(s.of(a)), useAnywhere(s.of(b)));
      } else {
        const factor = overwritten === a ? b : a;
        s.emit(`vfmadd213${suffix}`, define(result, s.of(overwritten)), use(s.of(factor)), useAnywhere(s.of(c)));
      }
      return;
    }
    case "neg":
    case "abs": {
      const sign = value.type === "f64" ? [0, 1 << 31] : [1 << 31];
      const mask = s.pattern(opcode === "neg" ? sign : sign.map((half) => ~half), bits);
      s.emit(opcode === "neg" ? "vxorps" : "vandps", out, use(s.of(a)), useAnywhere(mask, Math.max(bits, 128)));
      return;
    }
    case "sqrt":
      s.emit(`vsqrt${suffix}`, out, ...unarySources());
      return;
    case "round":
    case "floor":
    case "ceil":
    case "trunc":
      s.emit(
        `${s.avx512 ? "vrndscale" : "vround"}${suffix}`,
        out,
        ...unarySources(),
        immediate(ROUNDINGS[opcode] as number),
      );
      return;
    case "eq":
    case "ne":
    case "lt":
    case "le":
      selectComparison(s, operation, result);
      return;
    case "select":
      selectBlend(s, operation, result);
      return;
    case "convert":
      if (value.vector) s.emit(value.type === "f32" ? "vcvtdq2ps" : "vcvttps2dq", out, useAnywhere(s.of(a)));
      else if (isFloat(a.type)) s.emit(`vcvt${suffixOf(a)}2${suffix}`, out, ...unarySources());
      else s.emit(`vcvtsi2${suffix}`, out, use(s.pattern([0], 128)), use(s.of(a)));
      return;
    case "bitcast":
      if (value.vector) s.emit("vmovaps", out, use(s.of(a)));
      else s.emit(bits === 64 ? "vmovq" : "vmovd", out, use(s.of(a)));
      return;
    case "splat":
      s.emit(
        scalarBits(a.type) === 64 ? "vbroadcastsd" : "vbroadcastss",
        out,
        use(isFloat(a.type) ? s.of(a) : firstLaneOf(s, a), scalarBits(a.type)),
      );
      return;
    case "laneNumbers":
      s.emit("vmovups", out, useAnywhere(laneNumbers(s)));
      return;
    case "firstLane":
      s.emit("vmovaps", out, use(s.of(a), bits));
      return;
    case "swap": {
      const distance = Number(constantOf(b));
      const control = immediate(distance === 1 || distance === 4 ? SWAP_NEIGHBOURS : SWAP_HALVES);
      const x = use(s.of(a));
      if (distance < 4) s.emit("vpermilps", out, x, control);
      else if (s.avx512) s.emit("vshuff32x4", out, x, x, control);
      else s.emit("vperm2f128", out, x, x, immediate(1));
      return;
    }
    default:
      invariant(false, `no vector ${opcode}`);
  }
}

/** An instruction for 32-bit integers ends in `d`, and its twin for 64 bits in `q`. */
const forLanesOf = ({ type }: Value, mnemonic: string): string =>
  type === "i64" ? mnemonic.replace(/d$/, "q") : mnemonic;

const isDot = ({ definition }: Value): boolean =>
  definition?.kind === "operation" && (definition.opcode === "dotPairs" || definition.opcode === "dotQuads");

/** With VNNI. The sum wraps, as an addition's does. */
function accumulateDot(s: Selector, { opcode, operands: [a, b] }: Operation, result: Virtual, sum: Virtual): void {
  s.emit(opcode === "dotPairs" ? "vpdpwssd" : "vpdpbusd", define(result, sum), use(s.of(a)), useAnywhere(s.of(b)));
}

export const laneNumbers = (s: Selector): Virtual => s.pattern([...Array(s.vectorBits / 32).keys()], s.vectorBits);

/** A scalar integer, or a bool as all ones or zeros, in the first lane of a vector register. */
function firstLaneOf(s: Selector, x: Value): Virtual {
  if (x.type !== "bool") return s.compute(scalarBits(x.type), x.type === "i64" ? "vmovq" : "vmovd", use(s.of(x)));
  s.emit("mov", general(RAX, 32), useAnywhere(s.of(x)));
  s.emit("neg", general(RAX, 32));
  return s.compute(32, "vmovd", general(RAX, 32));
}

/** On AVX-512, puts a vector mask in k1. A comparison is done again, straight into it. */
export function setMaskRegister(s: Selector, mask: Value): void {
  const { definition } = mask;
  if (definition?.kind !== "operation" || !COMPARISONS.has(definition.opcode)) {
    s.emit("vpmovd2m", K1, use(s.of(mask)));
    return;
  }
  const [a, b] = definition.operands;
  const predicate = immediate(PREDICATES[definition.opcode] as number);
  s.emit(a.type === "f32" ? "vcmpps" : "vpcmpd", K1, use(s.of(a)), useAnywhere(s.of(b)), predicate);
}

function selectComparison(s: Selector, { opcode, operands: [a, b], result: mask }: Operation, result: Virtual): void {
  const [x, y] = [s.of(a), s.of(b)];
  if (s.avx512) {
    setMaskRegister(s, mask);
    s.emit("vpmovm2d", define(result), K1);
  } else if (isFloat(a.type)) {
    s.emit(`vcmp${suffixOf(a)}`, define(result), use(x), useAnywhere(y), immediate(PREDICATES[opcode] as number));
  } else if (opcode === "eq" || opcode === "lt") {
    s.emit(forLanesOf(a, opcode === "eq" ? "vpcmpeqd" : "vpcmpgtd"), define(result), use(y), useAnywhere(x));
  } else {
    const inverse = s.compute(
      result.bits,
      forLanesOf(a, opcode === "ne" ? "vpcmpeqd" : "vpcmpgtd"),
      use(x),
      useAnywhere(y),
    );
    s.emit("vxorps", define(result), use(inverse), useAnywhere(s.pattern([-1], result.bits)));
  }
}

function selectBlend(s: Selector, { operands: [condition, whenTrue, whenFalse] }: Operation, result: Virtual): void {
  // A scalar's slot is narrower than the register that a blend reads.
  const choices = [use(s.of(whenFalse)), (condition.vector ? useAnywhere : use)(s.of(whenTrue))];
  if (!s.avx512) {
    const mask = condition.vector ? s.of(condition) : s.compute(128, "vbroadcastss", use(firstLaneOf(s, condition)));
    s.emit("vblendvps", define(result), ...choices, use(mask));
    return;
  }
  if (condition.vector) {
    setMaskRegister(s, condition);
  } else {
    s.emit("imul", general(RAX, 32), useAnywhere(s.of(condition)), immediate(-1));
    s.emit("kmovw", K1, general(RAX, 32));
  }
  s.emitMasked("merge", "vblendmps", define(result), ...choices);
}
