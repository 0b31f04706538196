/** Reads primitives from the attributes of source nodes. A saved file is untrusted, so every field is checked. */

import { DATA_CODES, TensorkilnError } from "../../error.ts";
import { CUBE_PARTS } from "../../graph/cube.ts";
import { DTYPES } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import {
  BINARY_DOMAINS,
  type BinaryFunction,
  type Op,
  type PlainKind,
  UNARY_DOMAINS,
  type UnaryFunction,
} from "../../graph/primitives.ts";
import type { Routine } from "../../graph/routines.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Attribute, isGraph, isList, type SourceGraph, type SourceNode } from "../../graph/source.ts";

export const malformed = (problem: string): TensorkilnError =>
  new TensorkilnError("model", `the traced program is malformed: ${problem}`);

/** Gives the attribute as a `T`, or undefined if it is not one. */
type Reader<T> = (attribute: Attribute | undefined) => T | undefined;

export const integer: Reader<number> = (item) => (Number.isSafeInteger(item) ? (item as number) : undefined);
export const graph: Reader<SourceGraph> = (item) => (item !== undefined && isGraph(item) ? item : undefined);
const text: Reader<string> = (item) => (typeof item === "string" ? item : undefined);
const flag: Reader<boolean> = (item) => (typeof item === "boolean" ? item : undefined);
const scalar: Reader<number | bigint> = (item) =>
  typeof item === "number" || typeof item === "bigint" ? item : undefined;

export const oneOf =
  <const T>(choices: readonly T[]): Reader<T> =>
  (item) =>
    choices.find((choice) => choice === item);

export const listOf =
  <T>(read: Reader<T>): Reader<T[]> =>
  (list) => {
    const items = list !== undefined && isList(list) ? list.map((item) => read(item)) : undefined;
    return items?.every((item) => item !== undefined) ? items : undefined;
  };

/** The fields of one node. */
export class Fields {
  private readonly node: SourceNode;
  private readonly valueNamed: (name: string) => Value;

  constructor(node: SourceNode, valueNamed: (name: string) => Value) {
    this.node = node;
    this.valueNamed = valueNamed;
  }

  has(name: string): boolean {
    return this.node.attributes.has(name);
  }

  get<T>(name: string, read: Reader<T>): T {
    const field = read(this.node.attributes.get(name));
    if (field === undefined) throw malformed(`the "${name}" of a ${this.node.operator} is missing or wrong`);
    return field;
  }

  readonly size: Reader<Size> = (item) => {
    if (item === undefined || !isList(item)) return integer(item);
    const [fn, ...rest] = item;
    if (fn === "axis")
      return typeof rest[0] === "string" ? this.valueNamed(rest[0]).shape[integer(rest[1]) ?? -1] : undefined;
    const operands = this.sizes(rest);
    if (operands === undefined) return undefined;
    if (fn === "add" || fn === "mul") return (fn === "add" ? sz.sum : sz.product)(operands);
    if (operands.length !== 2) return undefined;
    const [a, b] = operands;
    if (fn === "min" || fn === "max") return (fn === "min" ? sz.min : sz.max)(a, b);
    // The algebra of sizes assumes that no divisor is negative.
    return fn === "floorDiv" ? sz.floorDiv(a, sz.max(b, 0)) : undefined;
  };

  readonly sizes: Reader<Size[]> = listOf(this.size);
}

const dtype = oneOf(DTYPES);
const integers = listOf(integer);
const COMBINERS = ["add", "mul", "max", "min"] as const;

type Kinds = Exclude<PlainKind, "constant" | "procedure">;

export const READERS: { readonly [K in Kinds]: (f: Fields) => Omit<Op<K>, "kind"> } = {
  sizes: (f) => ({
    dtype: f.get("dtype", dtype),
    shape: f.get("shape", listOf(natural)),
    values: f.get("values", f.sizes),
  }),
  iota: (f) => ({ dtype: f.get("dtype", dtype), length: f.get("length", f.size) }),
  unary: (f) => ({ fn: f.get("fn", oneOf(Object.keys(UNARY_DOMAINS) as UnaryFunction[])) }),
  binary: (f) => ({ fn: f.get("fn", oneOf(Object.keys(BINARY_DOMAINS) as BinaryFunction[])) }),
  compare: (f) => ({ fn: f.get("fn", oneOf(["equal", "notEqual", "less", "lessEqual"])) }),
  select: () => ({}),
  cast: (f) => ({ dtype: f.get("dtype", dtype) }),
  bitcast: (f) => ({ dtype: f.get("dtype", dtype) }),
  cube: (f) => ({ part: f.get("part", oneOf(CUBE_PARTS)) }),
  reduce: (f) => ({ fn: f.get("fn", oneOf(COMBINERS)), axes: f.get("axes", integers) }),
  cumulate: (f) => ({ fn: f.get("fn", oneOf(COMBINERS)), axis: f.get("axis", integer) }),
  contract: (f) => {
    const [left, right] = [f.get("left", integers), f.get("right", integers)];
    const rank = f.get("rank", oneOf([...Array(left.length + right.length + 1).keys()]));
    const leave = ["mayQuantize", "mayRound"].filter((name) => f.has(name)).map((name) => [name, f.get(name, flag)]);
    return { left, right, rank, ...Object.fromEntries(leave) };
  },
  broadcast: (f) => ({ shape: f.get("shape", f.sizes) }),
  reshape: (f) => ({ shape: f.get("shape", f.sizes) }),
  transpose: (f) => ({ axes: f.get("axes", integers) }),
  slice: (f) => ({ starts: f.get("starts", f.sizes), steps: f.get("steps", integers), shape: f.get("shape", f.sizes) }),
  window: (f) => ({
    axis: f.get("axis", integer),
    count: f.get("count", f.size),
    taps: f.get("taps", f.size),
    stride: f.get("stride", integer),
    dilation: f.get("dilation", integer),
  }),
  pad: (f) => ({ before: f.get("before", f.sizes), after: f.get("after", f.sizes), value: f.get("value", scalar) }),
  concat: (f) => ({ axis: f.get("axis", integer) }),
  gather: (f) => {
    const gather = { axis: f.get("axis", integer), operation: f.get("operation", text) };
    if (!f.has("code")) return gather;
    return {
      ...gather,
      assertion: { code: f.get("code", oneOf(DATA_CODES)), problem: f.get("problem", text) },
    };
  },
  scatter: (f) => ({
    axis: f.get("axis", integer),
    fn: f.get("fn", oneOf([...COMBINERS, "replace"])),
    operation: f.get("operation", text),
  }),
  extent: () => ({}),
  check: (f) => ({
    condition: { relation: f.get("relation", oneOf(["==", "!=", ">="])), size: f.get("size", f.size) },
    message: f.get("message", text),
  }),
  routine: (f) => {
    const name = f.get("name", oneOf(Object.keys(ROUTINE_FLAGS) as Routine["name"][]));
    const flags = ROUTINE_FLAGS[name].map((field) => [field, f.get<unknown>(field, name === "derived" ? text : flag)]);
    return { routine: { name, ...Object.fromEntries(flags) } };
  },
};

const natural: Reader<number> = (item) => ((integer(item) ?? -1) >= 0 ? integer(item) : undefined);

export const ROUTINE_FLAGS: { readonly [R in Routine as R["name"]]: readonly Exclude<keyof R & string, "name">[] } = {
  argsort: ["descending"],
  uniqueRows: ["sorted"],
  fourier: ["inverse"],
  determinant: [],
  nonMaxSuppression: [],
  forest: ["greatest"],
  derived: ["rule"],
};

export function readPrimitive(operator: string, fields: Fields): Op<PlainKind> {
  if (!Object.hasOwn(READERS, operator)) throw malformed(`there is no operation ${JSON.stringify(operator)}`);
  return { kind: operator, ...READERS[operator as Kinds](fields) } as Op<PlainKind>;
}
