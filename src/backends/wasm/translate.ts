/** One SSA function as WebAssembly instructions. Each value is a local, and the engine allocates the registers. */

import { invariant, present } from "../../error.ts";
import {
  type Address,
  type Atomic,
  type Block,
  constantOf,
  elementBytes,
  type Instruction,
  isFloat,
  type Load,
  type Opcode,
  type Operation,
  type SsaFunction,
  type Store,
  type Value,
} from "../../ssa/ssa.ts";
import { signed, unsigned } from "./opcodes.ts";

export interface WasmInstruction {
  readonly name: string;
  /** Encoded. */
  readonly immediates: readonly number[];
  /** The immediates for people. */
  readonly text?: string | number | bigint;
}

export type LocalType = "i32" | "i64" | "f32" | "f64" | "v128";

export interface WasmFunction {
  /** Those after the parameters. */
  readonly locals: readonly LocalType[];
  readonly instructions: readonly WasmInstruction[];
}

export interface WasmLinkage {
  readonly relaxedSimd: boolean;
  /** A function's index, which is also its place in the table. */
  indexOf(fn: SsaFunction): number;
}

const NO_RESULT = 0x40;

const INTEGER_NAMES: Partial<Record<Opcode, string>> = {
  div: "div_s",
  udiv: "div_u",
  rem: "rem_s",
  urem: "rem_u",
  shr: "shr_s",
  ushr: "shr_u",
  lt: "lt_s",
  le: "le_s",
  ult: "lt_u",
  ule: "le_u",
  dotPairs: "dot_i16x8_s",
  min: "min_s",
  max: "max_s",
};
const FLOAT_NAMES: Partial<Record<Opcode, string>> = { round: "nearest", min: "pmin", max: "pmax" };

const scalarType = ({ type }: Value): LocalType => (type === "bool" ? "i32" : type);
const shapeOf = (value: Value): string =>
  scalarType(value) + (value.vector ? (value.type.endsWith("64") ? "x2" : "x4") : "");

export function translateFunction(fn: SsaFunction, linkage: WasmLinkage): WasmFunction {
  const translator = new Translator(fn, linkage);
  translator.block(fn.body, []);
  translator.emit("end");
  return translator;
}

class Translator implements WasmFunction {
  readonly locals: LocalType[] = [];
  readonly instructions: WasmInstruction[] = [];
  private readonly linkage: WasmLinkage;
  private readonly indices: Map<Value, number>;

  constructor({ parameters }: SsaFunction, linkage: WasmLinkage) {
    this.linkage = linkage;
    this.indices = new Map(parameters.map((parameter, index) => [parameter, index]));
  }

  emit(name: string, immediates: readonly number[] = [], text?: string | number | bigint): void {
    this.instructions.push({ name, immediates, text });
  }

  /** Translates a block, and assigns what it yields. */
  block({ instructions, yields }: Block, targets: readonly Value[]): void {
    for (const instruction of instructions) this.instruction(instruction);
    if (yields.length > 0) this.assign(targets, yields);
  }

  private instruction(instruction: Instruction): void {
    switch (instruction.kind) {
      case "constant":
      case "pause":
      case "prefetch":
        return;
      case "intrinsic":
        invariant(false, "a GPU's instruction in Wasm");
        return;
      case "operation":
        this.operation(instruction);
        break;
      case "load":
        this.load(instruction);
        break;
      case "store":
        this.store(instruction);
        return;
      case "atomic":
        this.atomic(instruction);
        break;
      case "if":
        this.get(instruction.condition);
        this.emit("if", [NO_RESULT]);
        this.block(instruction.whenTrue, instruction.results);
        this.emit("else");
        this.block(instruction.whenFalse, instruction.results);
        this.emit("end");
        return;
      case "loop": {
        const { enter, initial, parameters, body, repeat, results } = instruction;
        this.assign(parameters, initial);
        if (enter) this.get(enter);
        if (enter) this.emit("if", [NO_RESULT]);
        this.emit("loop", [NO_RESULT]);
        this.block({ instructions: body.instructions, yields: [] }, []);
        this.get(repeat);
        this.assign(parameters, body.yields);
        this.emit("br_if", [0], 0);
        this.emit("end");
        if (enter) this.emit("end");
        this.assign(results, parameters);
        return;
      }
      case "call": {
        const { callee, operands } = instruction;
        this.get(...operands);
        if ("id" in callee) this.get(callee);
        // A function's type index is its number of parameters.
        if ("id" in callee) this.emit("call_indirect", [operands.length, 0], `(type ${operands.length})`);
        else this.emit("call", unsigned(this.linkage.indexOf(callee)), `$${callee.name}`);
        break;
      }
      case "functionAddress":
        this.integer("i32", this.linkage.indexOf(instruction.callee));
        break;
      case "return":
        this.get(instruction.value);
        this.emit("return");
        return;
    }
    if (instruction.result) this.set(instruction.result);
  }

  private operation({ opcode, operands, result }: Operation): void {
    const [a, b, c] = operands;
    const shape = shapeOf(result);
    switch (opcode) {
      case "fma":
        if (result.vector && this.linkage.relaxedSimd) {
          this.apply(`${shape}.relaxed_madd`, a, b, c);
        } else {
          this.apply(`${shape}.mul`, a, b);
          this.apply(`${shape}.add`, c);
        }
        return;
      case "dotBytePairs":
        this.apply("i16x8.relaxed_dot_i8x16_i7x16_s", b, a);
        return;
      case "addHalves":
        this.apply("i16x8.add", a, b);
        return;
      case "select":
        this.apply(result.vector ? "v128.bitselect" : "select", b, c, a);
        return;
      case "convert":
        this.apply(conversion(a, result), a);
        return;
      case "uconvert":
        this.apply("i64.extend_i32_u", a);
        return;
      case "bitcast":
        this.get(a);
        if (!result.vector) this.emit(`${shape}.reinterpret_${a.type}`);
        return;
      case "splat":
        // A true lane is all ones.
        if (a.type === "bool") this.integer("i32", 0);
        this.get(a);
        if (a.type === "bool") this.emit("i32.sub");
        this.emit(`${shape}.splat`);
        return;
      case "laneNumbers":
        this.emit("v128.const", bytesOf(Int32Array.of(0, 1, 2, 3)), "i32x4 0 1 2 3");
        return;
      case "swap":
        this.shuffle(a, (byte) => byte ^ (4 * Number(constantOf(b))));
        return;
      case "firstLane":
        this.get(a);
        this.emit(`${shapeOf(a)}.extract_lane`, [0], 0);
        return;
      case "any":
        this.apply("v128.any_true", a);
        return;
      default:
        this.arithmetic(opcode, operands);
    }
  }

  private arithmetic(opcode: Opcode, operands: readonly Value[]): void {
    const [a, b] = operands;
    const name = (isFloat(a.type) ? FLOAT_NAMES : INTEGER_NAMES)[opcode] ?? opcode;
    if (!a.vector && (opcode === "min" || opcode === "max")) {
      this.get(b, a);
      this.apply(`${a.type}.lt`, ...(opcode === "min" ? [b, a] : [a, b]));
      this.emit("select");
    } else if (a.vector && (opcode === "shl" || opcode === "shr" || opcode === "ushr")) {
      this.get(a);
      const count = constantOf(b);
      if (count === undefined) {
        this.get(b);
        this.emit("i32x4.extract_lane", [0], 0);
      } else {
        this.integer("i32", count);
      }
      this.emit(`i32x4.${name}`);
    } else {
      const bitwise = opcode === "and" || opcode === "or" || opcode === "xor";
      this.apply(`${a.vector && bitwise ? "v128" : shapeOf(a)}.${name}`, ...operands);
    }
  }

  /** A partial load reads every lane: the memory ends with spare bytes, and holds nothing but the user's own data. */
  private load({ result, element, address, splat }: Load): void {
    const bytes = elementBytes(element);
    const sign = element.startsWith("u") ? "u" : "s";
    this.get(address.base);
    if (!result.vector) this.access(bytes < 4 ? `i32.load${8 * bytes}_${sign}` : `${element}.load`, address);
    else if (splat) this.access(`v128.load${8 * bytes}_splat`, address);
    else if (bytes === 4) this.access("v128.load", address);
    else if (element.endsWith("x2")) this.access(`v128.load8x8_${sign}`, address);
    else if (bytes === 2) this.access(`v128.load16x4_${sign}`, address);
    else {
      this.access(`v128.load8x8_${sign}`, address);
      this.emit(`i32x4.extend_low_i16x8_${sign}`);
    }
  }

  private store({ value, element, address, count }: Store): void {
    const bytes = elementBytes(element);
    const { base, offset } = address;
    if (count) {
      const known = constantOf(count);
      for (let lane = 0; lane < (known ?? 4); lane++) {
        const guarded = known === undefined && lane > 0;
        if (guarded) {
          this.get(count);
          this.integer("i32", lane);
          this.emit("i32.gt_s");
          this.emit("if", [NO_RESULT]);
        }
        this.get(base, value);
        this.access(`v128.store${8 * bytes}_lane`, { base, offset: offset + lane * bytes }, 0, [(4 * lane) / bytes]);
        if (guarded) this.emit("end");
      }
    } else if (value.vector && bytes < 4) {
      this.get(base);
      this.shuffle(value, (byte) => (4 * Math.floor(byte / bytes) + (byte % bytes)) % 16);
      this.access(`v128.store${32 * bytes}_lane`, address, 0, [0]);
    } else {
      this.get(base, value);
      this.access(value.vector ? "v128.store" : bytes < 4 ? `i32.store${8 * bytes}` : `${element}.store`, address);
    }
  }

  private atomic({ action, address, operands, result }: Atomic): void {
    this.get(address.base, ...operands);
    if (action === "wait" || action === "notify") {
      // Without a timeout, or to every waiter.
      this.integer(action === "wait" ? "i64" : "i32", -1);
      this.access(action === "wait" ? "memory.atomic.wait32" : "memory.atomic.notify", address, 2);
      this.emit("drop");
      return;
    }
    const { type } = result ?? operands[0];
    const name = { load: "load", store: "store", add: "rmw.add", compareExchange: "rmw.cmpxchg" }[action];
    this.access(`${type}.atomic.${name}`, address, type === "i64" ? 3 : 2);
  }

  private access(name: string, { offset }: Address, alignmentLog = 0, lane: readonly number[] = []): void {
    this.emit(name, [alignmentLog, ...unsigned(offset), ...lane], [`offset=${offset}`, ...lane].join(" "));
  }

  private shuffle(value: Value, sourceOf: (byte: number) => number): void {
    const bytes = Array.from({ length: 16 }, (_, byte) => sourceOf(byte));
    this.get(value, value);
    this.emit("i8x16.shuffle", bytes, bytes.join(" "));
  }

  private apply(name: string, ...operands: readonly Value[]): void {
    this.get(...operands);
    this.emit(name);
  }

  /** All sources are read before any target is written. */
  private assign(targets: readonly Value[], sources: readonly Value[]): void {
    this.get(...sources);
    for (const target of targets.toReversed()) this.set(target);
  }

  private get(...values: readonly Value[]): void {
    for (const value of values) {
      const known = constantOf(value);
      if (known === undefined) this.local("local.get", value);
      else this.constant(value, known);
    }
  }

  private set(value: Value): void {
    if (!this.indices.has(value)) {
      this.indices.set(value, this.indices.size);
      this.locals.push(value.vector ? "v128" : scalarType(value));
    }
    this.local("local.set", value);
  }

  private local(name: string, value: Value): void {
    const index = present(this.indices.get(value), "local");
    this.emit(name, unsigned(index), index);
  }

  private constant(value: Value, known: number | bigint): void {
    if (value.vector) {
      const Lanes = { bool: Int32Array, i32: Int32Array, i64: BigInt64Array, f32: Float32Array, f64: Float64Array }[
        value.type
      ];
      const lane = value.type === "i64" ? BigInt(known) : Number(value.type === "bool" ? -known : known);
      const lanes = new Lanes(16 / Lanes.BYTES_PER_ELEMENT).fill(lane as never);
      this.emit("v128.const", bytesOf(lanes), `${shapeOf(value)} ${lanes.join(" ")}`);
    } else if (isFloat(value.type)) {
      const encoded = value.type === "f32" ? Float32Array.of(Number(known)) : Float64Array.of(Number(known));
      this.emit(`${value.type}.const`, bytesOf(encoded), known);
    } else {
      this.integer(scalarType(value), known);
    }
  }

  private integer(type: LocalType, value: number | bigint): void {
    this.emit(`${type}.const`, signed(BigInt(value)), value);
  }
}

const bytesOf = (array: ArrayBufferView): number[] => [...new Uint8Array(array.buffer)];

function conversion(from: Value, to: Value): string {
  const [source, result] = [shapeOf(from), shapeOf(to)];
  if (isFloat(from.type) !== isFloat(to.type))
    return `${result}.${isFloat(to.type) ? "convert" : "trunc_sat"}_${source}_s`;
  return { i32: "i32.wrap_i64", i64: "i64.extend_i32_s", f32: "f32.demote_f64", f64: "f64.promote_f32" }[
    result
  ] as string;
}
