/**
 * Random SSA programs that are hard on a register allocator: many values stay live across nested loops, branches and
 * calls, and loops permute what they carry. Every operation is exact, so all targets must give the evaluator's bytes.
 */

import { buildFunction, type SsaBuilder } from "../../src/ssa/builder.ts";
import { type Element, isFloat, type Module, type SsaFunction, type Target, type Value } from "../../src/ssa/ssa.ts";
import { Random } from "../random.ts";

/** A program reads random bytes from the start of its memory, and gives each store a slot of its own after them. */
export const INPUT_BYTES = 512;
const SLOT_BYTES = 64;
const MAX_DEPTH = 3;
/** What control flow carries must be in registers: with a counter and the operands of a test, this fills x86-64's. */
const MAX_CARRIED = 10;

type Kind = Pick<Value, "type" | "vector">;

const SCALARS: Kind[] = (["i32", "i32", "i64", "i64", "f32", "f64", "bool"] as const).map((type) => ({
  type,
  vector: false,
}));
const VECTORS: Kind[] = (["i32", "i32", "f32", "f32", "bool"] as const).map((type) => ({ type, vector: true }));

export function randomProgram(seed: number, target: Target): { module: Module; bytes: number } {
  const random = new Random(seed);
  const callee = buildFunction("mix", target, 5, (b, words) => {
    // Leaves nothing of the caller's in the vector registers.
    const vectors = Array.from({ length: target.registers }, (_, i) =>
      b.add(b.laneNumbers(), b.add(b.convert(words[0], "i32"), i)),
    );
    const total = b.reduceLanes(vectors.reduce(b.xor), b.add);
    return words.reduce((mixed, word) => b.add(b.mul(mixed, 31), word), b.word(total));
  });
  let bytes = 0;
  const run = buildFunction("run", target, 1, (b, [base]) => {
    const writer = new Writer(b, random, base, callee);
    writer.program();
    bytes = writer.end;
    return 0;
  });
  return { module: { functions: [run, callee], exports: [run] }, bytes };
}

class Writer {
  end = INPUT_BYTES;
  private readonly b: SsaBuilder;
  private readonly random: Random;
  private readonly base: Value;
  private readonly callee: SsaFunction;
  /** Some programs press on one bank of registers, and some on both. */
  private readonly kinds: readonly Kind[];
  private readonly callChance: number;
  private visible: Value[] = [];

  constructor(b: SsaBuilder, random: Random, base: Value, callee: SsaFunction) {
    [this.b, this.random, this.base, this.callee] = [b, random, base, callee];
    this.kinds = random.pick([SCALARS, VECTORS, [...SCALARS, ...VECTORS]]);
    this.callChance = random.pick([0, 0.05]);
  }

  program(): void {
    const count = this.random.pick([4, 20, 50]);
    while (this.visible.length < count) this.visible.push(this.load(this.random.pick(this.kinds)));
    this.statements(0, 24);
    for (const value of this.visible) if (this.random.chance(0.8)) this.observe(value);
  }

  private statements(depth: number, most: number): void {
    const { b, random } = this;
    for (let left = random.integer(0, most); left > 0; left--) {
      if (depth < MAX_DEPTH && random.chance(0.2)) {
        const results = random.chance(0.5) ? this.loop(depth) : this.branch(depth);
        this.visible.push(...results);
      } else if (random.chance(this.callChance)) {
        const callee = random.chance(0.5) ? this.callee : b.functionAddress(this.callee);
        this.visible.push(b.call(callee, ...this.callee.parameters.map((parameter) => this.pick(parameter))));
      } else if (random.chance(0.2)) this.observe(this.pick(random.pick(this.kinds)));
      else this.visible.push(this.compute(random.pick(this.kinds)));
    }
  }

  private scoped<T>(build: () => T): T {
    const outer = [...this.visible];
    const result = build();
    this.visible = outer;
    return result;
  }

  private carriedKinds(): Kind[] {
    const count = this.random.integer(0, this.random.pick([2, 6, 6, MAX_CARRIED]));
    return Array.from({ length: count }, () => this.random.pick(this.kinds));
  }

  private loop(depth: number): readonly Value[] {
    const { b, random } = this;
    const trips = random.chance(0.5) ? random.integer(2, 3) : b.and(this.pick(SCALARS[0]), 3);
    const initial = this.carriedKinds().map((kind) => this.pick(kind));
    return b.for(0, trips, 1, initial, (counter, carried) =>
      this.scoped(() => {
        this.visible.push(counter, ...carried);
        this.statements(depth + 1, 10);
        const [unused, permuting] = [random.shuffled(carried), random.real()];
        return carried.map((kind) => {
          const [other] = unused.splice(unused.findIndex(isOf(kind)), 1);
          return random.chance(permuting) ? other : this.pick(kind);
        });
      }),
    );
  }

  private branch(depth: number): readonly Value[] {
    const { b, random } = this;
    const kinds = this.carriedKinds();
    const arm = (): Value[] =>
      this.scoped(() => {
        this.statements(depth + 1, 8);
        return kinds.map((kind) => this.pick(kind));
      });
    const condition = this.compare(false);
    if (random.chance(0.8) || condition.definition?.kind === "constant") return b.if(condition, arm, arm);
    // An early return is seldom taken, so that the rest of the program usually runs.
    const leaves = b.eq(b.and(this.load(SCALARS[0]), 15), 0);
    const leave = (): void => b.return(this.pick(SCALARS[0]));
    return random.chance(0.5) ? b.if(leaves, leave, arm) : b.if(b.not(leaves), arm, leave);
  }

  private pick(kind: Kind): Value {
    const candidates = this.visible.filter(isOf(kind));
    if (this.random.chance(0.04)) return this.b.constant(kind.type, this.literal(kind), kind.vector);
    if (candidates.length === 0) return this.load(kind);
    return this.random.pick(this.random.chance(0.5) ? candidates.slice(-3) : candidates);
  }

  private literal({ type }: Kind): number {
    return this.random.pick(isFloat(type) ? [0, 1, -2.5] : [0, 1, -1, 200, -70_000, 2 ** 31, 2 ** 40]);
  }

  private element(): Element {
    return this.random.pick(["i32", "i32", "i32", "i8", "u8", "i16", "u16"]);
  }

  private load({ type, vector }: Kind): Value {
    const { b, random } = this;
    const address = { base: this.base, offset: random.integer(0, INPUT_BYTES - SLOT_BYTES) };
    if (type === "i64") return b.load(type, address);
    const integer =
      vector && random.chance(0.2) ? b.loadSplat("i32", address) : b.load(this.element(), address, { vector });
    return type === "bool" ? b.eq(b.and(integer, 1), 0) : b.convert(integer, type);
  }

  private observe(value: Value): void {
    const { b, random } = this;
    const stored = value.type === "bool" ? b.select(value, b.constant("i32", 1), 2) : value;
    const element = stored.type === "i32" ? this.element() : (stored.type as Element);
    const isPartial = value.vector && (b.target.partialNarrowAccess || element.endsWith("32")) && random.chance(0.2);
    const count = isPartial ? b.word(b.add(b.and(this.pick(SCALARS[0]), b.target.lanes - 1), 1)) : undefined;
    b.store(element, { base: this.base, offset: this.end }, stored, count);
    this.end += SLOT_BYTES;
  }

  private compare(vector: boolean): Value {
    const kind = this.random.pick((vector ? VECTORS : SCALARS).filter(({ type }) => type !== "bool"));
    const unsigned = isFloat(kind.type) ? [] : (["ult", "ule"] as const);
    return this.b.compare(this.random.pick(["eq", "ne", "lt", "le", ...unsigned]), this.pick(kind), this.pick(kind));
  }

  private compute(kind: Kind): Value {
    const { b, random } = this;
    const { type, vector } = kind;
    const x = () => this.pick(kind);
    const condition = () => this.pick({ type: "bool", vector });
    const bits = type === "i64" ? 64 : 32;
    const choices = [() => b.select(condition(), x(), x()), () => this.load(kind)];
    const across = { type, vector: !vector };
    if (vector) choices.push(() => b.splat(this.pick(across)));
    else if (type === "i32" || type === "f32") choices.push(() => b.reduceLanes(this.pick(across), b.max));

    if (type === "bool") {
      choices.push(
        () => this.compare(vector),
        () => b.arithmetic(random.pick(["and", "or", "xor"]), x(), x()),
        () => (vector ? b.not(x()) : b.any(this.pick(across))),
      );
    } else if (isFloat(type)) {
      // A product with a power of two is exact, so it does not matter whether the target fuses it.
      const power = () => b.select(condition(), b.constant(type, 0.5, vector), -1);
      choices.push(
        () => b.arithmetic(random.pick(["add", "sub", "min", "max"]), x(), x()),
        () => b.unary(random.pick(["neg", "abs", "floor"]), x()),
        () => (random.chance(0.5) ? b.fma(x(), power(), x()) : b.fma(power(), x(), x())),
        () => b.convert(this.pick({ type: vector ? "i32" : random.pick(["i32", "f32", "f64"]), vector }), type),
      );
    } else {
      const count = () =>
        random.chance(0.5) ? random.integer(0, bits - 1) : b.and(this.pick({ type, vector: false }), bits - 1);
      choices.push(
        () => b.arithmetic(random.pick(["add", "sub", "mul"]), x(), x()),
        () => b.arithmetic(random.pick(["and", "or", "xor", "min", "max"]), x(), x()),
        () => b.arithmetic(random.pick(["shl", "shr", "ushr"]), x(), count()),
      );
      if (!vector) {
        choices.push(
          () => b.arithmetic(random.pick(["div", "rem", "udiv", "urem"]), x(), b.add(b.and(x(), 255), 1)),
          () => b.convert(this.pick({ type: type === "i64" ? "i32" : "i64", vector }), type),
          () => b.convert(b.extendUnsigned(this.pick(SCALARS[0])), type),
        );
      }
    }
    return random.pick(choices)();
  }
}

const isOf = (kind: Kind) => (value: Value) => value.type === kind.type && value.vector === kind.vector;
