/**
 * Builds SSA functions. It optimises as it goes: a pure operation is folded, shared with an equal one in scope, and
 * hoisted out of every loop that does not change its operands. Nothing is hoisted out of an `if`. Addresses
 * in a counted loop become pointers that it carries.
 */

import { invariant, present } from "../error.ts";
import { removeDeadCode } from "./dead-code.ts";
import { fold } from "./fold.ts";
import type { ShaderOperation } from "./shader.ts";
import {
  type Address,
  type Arithmetic,
  type Atomic,
  type Block,
  type Comparison,
  type Constant,
  constantOf,
  type Element,
  elementBytes,
  type Instruction,
  isFloat,
  type Opcode,
  type Operation,
  type ScalarType,
  type SsaFunction,
  type Store,
  type Target,
  type Value,
} from "./ssa.ts";
import { type Pointer, Pointers } from "./strength-reduction.ts";

/** A literal takes the type of the operand beside it, and a scalar beside a vector is repeated in every lane. */
export type ValueOrLiteral = Value | number | bigint;

export interface Access {
  readonly vector?: boolean;
  readonly count?: Value;
}

interface OpenBlock {
  readonly instructions: Instruction[];
  /** The depth of the outermost block that pure operations may move to. */
  readonly floor: number;
  /** Set for the body of a counted loop. */
  pointers?: Pointers;
}

/** An entry of the table that shares equal pure operations. Those with the same newest operand form a linked list. */
interface Built {
  readonly operation: Operation;
  readonly block: OpenBlock;
  readonly previous: Built | undefined;
}

/** The constants of each type, by value. */
type Constants = Record<ScalarType, Map<number | bigint | "-0", Value>>;

const noConstants = (): Constants => ({
  bool: new Map(),
  i32: new Map(),
  i64: new Map(),
  f32: new Map(),
  f64: new Map(),
});

const COMMUTATIVE: ReadonlySet<Opcode> = new Set<Opcode>(["add", "mul", "and", "or", "xor", "eq", "ne"]);

/** Builds a function of `arity` words that returns the word that `build` gives. */
export function buildFunction(
  name: string,
  target: Target,
  arity: number,
  build: (b: SsaBuilder, parameters: readonly Value[]) => ValueOrLiteral,
): SsaFunction {
  const b = new SsaBuilder(target);
  const parameters = Array.from({ length: arity }, () => b.newValue(target.word, false));
  b.return(build(b, parameters));
  return b.finish(name, parameters);
}

export class SsaBuilder {
  readonly target: Target;
  private readonly blocks: OpenBlock[] = [{ instructions: [], floor: 0 }];
  private readonly scalars: Constants = noConstants();
  private readonly vectors: Constants = noConstants();
  /**
   * The pure operations so far, by the id of their newest operand. It has the fewest users yet, so the lists are short.
   */
  private readonly built: Map<number, Built> = new Map();
  private valueCount = 0;

  constructor(target: Target) {
    this.target = target;
  }

  finish(name: string, parameters: readonly Value[]): SsaFunction {
    const useCounts = new Uint32Array(this.valueCount);
    const body = removeDeadCode({ instructions: this.blocks[0].instructions, yields: [] }, useCounts);
    return { name, parameters, body, useCounts, isWide: this.target.isWide };
  }

  newValue(type: ScalarType, vector: boolean, depth: number = this.blocks.length - 1): Value {
    if (vector) invariant(this.target.isWide || !type.endsWith("64"), "vectors have 32-bit lanes");
    return { id: this.valueCount++, type, vector, depth, definition: undefined };
  }

  // Pure operations.

  constant(type: ScalarType, literal: number | bigint, vector = false): Value {
    const value = normalize(type, literal);
    const constants = (vector ? this.vectors : this.scalars)[type];
    const key = value === 0 && Object.is(value, -0) ? "-0" : value;
    const known = constants.get(key);
    if (known !== undefined) return known;
    const result = this.newValue(type, vector, 0);
    constants.set(key, result);
    return this.define({ kind: "constant", result, value });
  }

  /** An address, a size or a count. */
  word(operand: ValueOrLiteral): Value {
    return typeof operand === "object"
      ? this.convert(operand, this.target.word)
      : this.constant(this.target.word, operand);
  }

  arithmetic(opcode: Arithmetic, a: ValueOrLiteral, b: ValueOrLiteral): Value {
    const model = modelOf(a, b);
    const x = this.like(model, a);
    const y = this.like(model, b);
    if ((opcode === "min" || opcode === "max") && (x.vector ? x.type === "i64" : !isFloat(x.type))) {
      return opcode === "min" ? this.select(this.lt(y, x), y, x) : this.select(this.lt(x, y), y, x);
    }
    return this.operation(opcode, x.type, x.vector, [x, y]);
  }

  readonly add = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("add", a, b);
  readonly sub = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("sub", a, b);
  readonly mul = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("mul", a, b);
  readonly div = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("div", a, b);
  readonly min = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("min", a, b);
  readonly max = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("max", a, b);
  readonly and = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("and", a, b);
  readonly or = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("or", a, b);
  readonly xor = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("xor", a, b);
  readonly shl = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("shl", a, b);
  readonly shr = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("shr", a, b);
  readonly ushr = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.arithmetic("ushr", a, b);

  compare(opcode: Comparison, a: ValueOrLiteral, b: ValueOrLiteral): Value {
    const model = modelOf(a, b);
    const x = this.like(model, a);
    const y = this.like(model, b);
    if (x.vector && (opcode === "ult" || opcode === "ule")) {
      // AVX2 compares only signed lanes, and flipping the top bit maps one order onto the other.
      return this.compare(opcode === "ult" ? "lt" : "le", this.xor(x, 1 << 31), this.xor(y, 1 << 31));
    }
    invariant(x.type !== "bool", "booleans are compared with xor");
    return this.operation(opcode, "bool", x.vector, [x, y]);
  }

  readonly eq = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.compare("eq", a, b);
  /** True where either is NaN. */
  readonly ne = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.compare("ne", a, b);
  readonly lt = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.compare("lt", a, b);
  readonly le = (a: ValueOrLiteral, b: ValueOrLiteral): Value => this.compare("le", a, b);

  not(x: Value): Value {
    return this.xor(x, x.type === "bool" ? 1 : -1);
  }

  unary(opcode: "neg" | "abs" | "sqrt" | "floor" | "ceil" | "trunc" | "round", x: Value): Value {
    if (isFloat(x.type)) return this.operation(opcode, x.type, x.vector, [x]);
    invariant(opcode === "neg" || opcode === "abs", `${opcode} of an integer`);
    return opcode === "neg" ? this.sub(0, x) : this.max(x, this.sub(0, x));
  }

  /** `a·b + c`. */
  fma(a: ValueOrLiteral, b: ValueOrLiteral, c: ValueOrLiteral): Value {
    const model = modelOf(a, typeof b === "object" ? modelOf(b, c) : c);
    const operands = [this.like(model, a), this.like(model, b), this.like(model, c)];
    const { type, vector } = model;
    if (isFloat(type)) return this.operation("fma", type, vector, operands);
    return this.add(this.mul(operands[0], operands[1]), operands[2]);
  }

  dot(terms: 2 | 4 | 8, a: Value, b: Value): Value {
    return this.operation(terms === 2 ? "dotPairs" : terms === 4 ? "dotQuads" : "dotOctets", "i32", true, [a, b]);
  }

  join(which: "lowHalves" | "highHalves", a: Value, b: Value): Value {
    return this.operation(which, "i32", true, [a, b]);
  }

  dotBytePairs(unsigned: Value, signed: Value): Value {
    return this.operation("dotBytePairs", "i32", true, [unsigned, signed]);
  }

  addHalves(a: Value, b: Value): Value {
    return this.operation("addHalves", "i32", true, [a, b]);
  }

  /** At least one of the choices is a value. */
  select(condition: Value, whenTrue: ValueOrLiteral, whenFalse: ValueOrLiteral): Value {
    const model = modelOf(whenTrue, whenFalse);
    const operands = [condition, this.like(model, whenTrue), this.like(model, whenFalse)];
    const vector = condition.vector || model.vector;
    return this.operation("select", model.type, vector, vector ? operands.map((value) => this.splat(value)) : operands);
  }

  /** Between any two of the number types, as signed values. */
  convert(x: Value, type: ScalarType): Value {
    if (x.type === type) return x;
    invariant(x.type !== "bool" && type !== "bool", "booleans are converted with select and ne");
    const known = constantOf(x);
    if (known !== undefined && !isFloat(x.type) && !isFloat(type)) return this.constant(type, known, x.vector);
    return this.operation("convert", type, x.vector, [x]);
  }

  /** From `i32` to `i64`, as an unsigned value. */
  extendUnsigned(x: Value): Value {
    return this.operation("uconvert", "i64", false, [x]);
  }

  /** Between the integer and the float of one width. */
  bitcast(x: Value, type: ScalarType): Value {
    return x.type === type ? x : this.operation("bitcast", type, x.vector, [x]);
  }

  splat(x: Value): Value {
    if (x.vector) return x;
    const known = constantOf(x);
    return known === undefined ? this.operation("splat", x.type, true, [x]) : this.constant(x.type, known, true);
  }

  /** The `i32` vector 0, 1, 2, … */
  laneNumbers(): Value {
    return this.operation("laneNumbers", "i32", true, []);
  }

  /** A mask of the first `count` lanes. */
  firstLanes(count: Value): Value {
    return this.lt(this.laneNumbers(), this.convert(this.target.isWide ? this.add(count, count) : count, "i32"));
  }

  /** Whether any lane is true. A scalar is its own answer. */
  any(mask: Value): Value {
    return mask.vector ? this.operation("any", "bool", false, [mask]) : mask;
  }

  /** Combines the lanes of a vector into a scalar, pairwise. */
  reduceLanes(x: Value, combine: (a: Value, b: Value) => Value): Value {
    let partial = x;
    for (let distance = this.target.lanes / 2; distance >= 1; distance /= 2) {
      partial = combine(
        partial,
        this.operation("swap", x.type, true, [
          partial,
          this.constant("i32", this.target.isWide ? 2 * distance : distance),
        ]),
      );
    }
    return this.operation("firstLane", x.type, false, [partial]);
  }

  // Memory.

  load(element: Element, address: Address, { vector = false, count }: Access = {}): Value {
    const type = element === "f16" ? "f32" : elementBytes(element) < 4 ? "i32" : (element as ScalarType);
    const result = this.newValue(type, vector);
    this.append({
      kind: "load",
      result,
      address: this.encodable(address),
      splat: false,
      ...this.inWords(result, element, count),
    });
    return result;
  }

  loadSplat(element: "i32" | "f32" | "f64", address: Address): Value {
    const result = this.newValue(element, true);
    this.append({ kind: "load", result, element, address: this.encodable(address), splat: true, count: undefined });
    return result;
  }

  store(element: Element, address: Address, value: Value, count?: Value): void {
    if (value.type !== (elementBytes(element) < 4 ? "i32" : element))
      invariant(false, `a ${value.type} stored as ${element}`);
    this.append({ kind: "store", value, address: this.encodable(address), ...this.inWords(value, element, count) });
  }

  private inWords({ vector }: Value, element: Element, count: Value | undefined): Pick<Store, "element" | "count"> {
    return vector && this.target.isWide
      ? { element: "i32", count: count && this.add(count, count) }
      : { element, count };
  }

  atomic(
    action: "load" | "add" | "compareExchange",
    type: "i32" | "i64",
    at: Address,
    ...operands: ValueOrLiteral[]
  ): Value;
  atomic(
    action: "store" | "wait" | "notify",
    type: "i32" | "i64",
    at: Address,
    ...operands: ValueOrLiteral[]
  ): undefined;
  atomic(
    action: Atomic["action"],
    type: "i32" | "i64",
    address: Address,
    ...given: ValueOrLiteral[]
  ): Value | undefined {
    const operands = given.map((operand) => (typeof operand === "object" ? operand : this.constant(type, operand)));
    const result = ["load", "add", "compareExchange"].includes(action) ? this.newValue(type, false) : undefined;
    this.append({ kind: "atomic", action, address, operands, result });
    return result;
  }

  pause(): void {
    this.append({ kind: "pause" });
  }

  prefetch(address: Address, level: 1 | 2): void {
    if (this.target.prefetches) this.append({ kind: "prefetch", address: this.encodable(address), level });
  }

  /** A literal operand is an `i32`. */
  intrinsic(
    operation: ShaderOperation,
    given: readonly ValueOrLiteral[],
    types: readonly ScalarType[],
  ): readonly Value[] {
    const operands = given.map((operand) => (typeof operand === "object" ? operand : this.constant("i32", operand)));
    const results = types.map((type) => this.newValue(type, false));
    this.append({ kind: "intrinsic", operation, operands, results });
    return results;
  }

  /** An intrinsic whose one result never changes. It goes at the start, so it is in scope everywhere. */
  invariantIntrinsic(operation: ShaderOperation, type: ScalarType): Value {
    const result = this.newValue(type, false, 0);
    this.blocks[0].instructions.push({ kind: "intrinsic", operation, operands: [], results: [result] });
    return result;
  }

  // Control flow.

  /** Both arms yield values of the same types, unless one ends with `return`. */
  if(
    condition: Value,
    buildTrue: () => readonly Value[] | void,
    buildFalse: () => readonly Value[] | void = () => [],
  ): readonly Value[] {
    const known = constantOf(condition);
    if (known !== undefined) return (known ? buildTrue() : buildFalse()) ?? [];
    const [whenTrue, whenFalse] = [buildTrue, buildFalse].map((build) => this.block(this.blocks.length, build));
    const model = whenTrue.yields.length > 0 ? whenTrue : whenFalse;
    const results = model.yields.map(({ type, vector }) => this.newValue(type, vector));
    this.append({ kind: "if", condition, whenTrue, whenFalse, results });
    return results;
  }

  /** A loop that tests at the bottom. With `enter`, it is skipped where that is false. */
  loop(
    initial: readonly Value[],
    build: (parameters: readonly Value[]) => { next: readonly Value[]; repeat: Value },
    enter?: Value,
  ): readonly Value[] {
    const entered = enter && constantOf(enter);
    if (entered === 0) return initial;
    const parameters = initial.map(({ type, vector }) => this.newValue(type, vector, this.blocks.length));
    let repeat: Value | undefined;
    let pointers: readonly Pointer[] = [];
    const body = this.block(this.open.floor, () => {
      const built = build(parameters);
      repeat = built.repeat;
      pointers = this.open.pointers?.carried ?? [];
      return [...built.next, ...pointers.map(({ parameter, increment }) => this.add(parameter, increment))];
    });
    const results = body.yields.map(({ type, vector }) => this.newValue(type, vector));
    this.append({
      kind: "loop",
      enter: entered === undefined ? enter : undefined,
      initial: [...initial, ...pointers.map(({ first }) => first)],
      parameters: [...parameters, ...pointers.map(({ parameter }) => parameter)],
      body,
      repeat: present(repeat, "loop condition"),
      results,
    });
    return results.slice(0, initial.length);
  }

  /** Counts a word from `start` up to `end` by a positive `step`, carrying values from trip to trip. */
  for(
    start: ValueOrLiteral,
    end: ValueOrLiteral,
    step: number,
    initial: readonly Value[],
    build: (counter: Value, carried: readonly Value[]) => readonly Value[] | void,
  ): readonly Value[] {
    const [first, limit] = [this.word(start), this.word(end)];
    const span = Number(constantOf(limit)) - Number(constantOf(first));
    if (span > 0 && span <= step) return build(first, initial) ?? [];
    const trip = ([counter, ...carried]: readonly Value[]): { next: Value[]; repeat: Value } => {
      this.open.pointers = new Pointers(this, counter, first, this.word(step));
      const yields = build(counter, carried) ?? [];
      const following = this.add(counter, step);
      return { next: [following, ...yields], repeat: this.lt(following, limit) };
    };
    return this.loop([first, ...initial], trip, this.lt(first, limit)).slice(1);
  }

  call(callee: SsaFunction | Value, ...operands: ValueOrLiteral[]): Value {
    const result = this.newValue(this.target.word, false);
    this.append({ kind: "call", callee, operands: operands.map((operand) => this.word(operand)), result });
    return result;
  }

  callForeign(callee: Value, ...operands: Value[]): Value {
    const result = this.newValue(this.target.word, false);
    this.append({ kind: "call", callee, operands, result, isForeign: true });
    return result;
  }

  functionAddress(callee: SsaFunction): Value {
    const result = this.newValue(this.target.word, false);
    this.append({ kind: "functionAddress", callee, result });
    return result;
  }

  return(value: ValueOrLiteral): void {
    this.append({ kind: "return", value: this.word(value) });
  }

  private get open(): OpenBlock {
    return this.blocks[this.blocks.length - 1];
  }

  private append(instruction: Instruction): void {
    this.open.instructions.push(instruction);
  }

  private block(floor: number, build: () => readonly Value[] | void): Block {
    const instructions: Instruction[] = [];
    this.blocks.push({ instructions, floor, pointers: undefined });
    const yields = build() ?? [];
    this.blocks.pop();
    return { instructions, yields };
  }

  /** Every target takes an offset from 0 to 2³¹. Any other joins the base. */
  private encodable({ base, offset }: Address): Address {
    if (offset < 0 || offset >= 2 ** 31) return this.encodable({ base: this.add(base, offset), offset: 0 });
    return { base: this.open.pointers?.reduce(base) ?? base, offset };
  }

  /** Makes a literal a constant of `model`'s type, and repeats a scalar in every lane if `model` is a vector. */
  private like({ type, vector }: Value, operand: ValueOrLiteral): Value {
    if (typeof operand !== "object") return this.constant(type, operand, vector);
    if (operand.type !== type) invariant(false, `${operand.type} beside ${type}`);
    return vector && !operand.vector ? this.splat(operand) : operand;
  }

  /** Any pure operation, with no check of its operands. */
  operation(opcode: Opcode, type: ScalarType, vector: boolean, operands: Value[]): Value {
    // A constant goes on the right, where folding and immediates expect it.
    if (operands.length === 2 && constantOf(operands[0]) !== undefined && COMMUTATIVE.has(opcode)) operands.reverse();
    const folded = fold(opcode, operands);
    if (folded !== undefined) return typeof folded === "object" ? folded : this.constant(type, folded, vector);

    const { blocks } = this;
    let depth = blocks[blocks.length - 1].floor;
    let newest = -1;
    for (let i = 0; i < operands.length; i++) {
      const operand = operands[i];
      if (operand.depth > depth) depth = operand.depth;
      if (operand.id > newest) newest = operand.id;
    }
    const previous = this.built.get(newest);
    for (let other = previous; other !== undefined; other = other.previous) {
      const { operation, block } = other;
      if (operation.opcode !== opcode || blocks[operation.result.depth] !== block) continue;
      if (operation.result.type === type && sameValues(operation.operands, operands)) return operation.result;
    }
    const operation: Operation = { kind: "operation", result: this.newValue(type, vector, depth), opcode, operands };
    this.built.set(newest, { operation, block: blocks[depth], previous });
    return this.define(operation);
  }

  /** A pure value and its definition point at each other. */
  private define(definition: Constant | Operation): Value {
    const result: { -readonly [K in keyof Value]: Value[K] } = definition.result;
    result.definition = definition;
    this.blocks[result.depth].instructions.push(definition);
    return result;
  }
}

/** Of two operands, the one that decides the type of both: a value, and a vector if there is one. */
function modelOf(a: ValueOrLiteral, b: ValueOrLiteral): Value {
  if (typeof a === "object" && (typeof b !== "object" || !b.vector)) return a;
  if (typeof b !== "object") invariant(false, "an operation on literals has no type");
  return b;
}

function sameValues(a: readonly Value[], b: readonly Value[]): boolean {
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

function normalize(type: ScalarType, literal: number | bigint): number | bigint {
  if (type === "i64") {
    // Adding zero turns -0 into 0.
    if (Number.isSafeInteger(literal)) return (literal as number) + 0;
    const wrapped = BigInt.asIntN(64, BigInt(literal));
    return Number.isSafeInteger(Number(wrapped)) ? Number(wrapped) : wrapped;
  }
  if (type === "i32") return typeof literal === "bigint" ? Number(BigInt.asIntN(32, literal)) : literal | 0;
  if (type === "bool") return Number(literal) & 1;
  return type === "f32" ? Math.fround(Number(literal)) : Number(literal);
}
