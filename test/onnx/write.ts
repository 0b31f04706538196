/**
 * Writes small ONNX models for tests.
 *
 *   writeModel({
 *     inputs: { x: ["float32", ["n", 3]] },
 *     outputs: ["y"],
 *     constants: { w: tensor("float32", [3], [1, 2, 3]) },
 *     nodes: [node("Mul", ["x", "w"], "t"), node("Softmax", ["t"], "y", { axis: 1n })],
 *   });
 *
 * Among attributes a bigint is an integer and a number is a float.
 */

import { PbfWriter } from "pbf";
import { countOf, fromElements, type Scalar, type TensorData } from "../../src/graph/data.ts";
import type { DType } from "../../src/graph/dtype.ts";
import { elementTypeCode } from "../../src/onnx/element-types.ts";

/** A tensor of any element type that ONNX names, such as "int4", perhaps with its bytes in another file. */
export interface TensorSpec {
  dtype: string;
  shape: readonly number[];
  bytes: Uint8Array;
  strings?: readonly string[];
  external?: { location: string; offset?: number; length?: number };
}

/** The dtype may follow "sequence of ", "optional " or "map from KEY to ". */
export type TypeSpec = readonly [dtype: string, shape?: readonly (number | string | null)[]];

export type AttributeSpec =
  number | bigint | string | readonly (number | bigint | string)[] | TensorSpec | GraphSpec | { reference: string };

export interface NodeSpec {
  operator: string;
  inputs: readonly string[];
  outputs: readonly string[];
  attributes: Record<string, AttributeSpec>;
  name?: string;
}

export interface GraphSpec {
  /** Names alone leave the types out. */
  inputs?: Record<string, TypeSpec> | readonly string[];
  outputs: Record<string, TypeSpec> | readonly string[];
  constants?: Record<string, TensorSpec>;
  nodes: readonly NodeSpec[];
}

export interface FunctionSpec {
  /** With its domain: "local.Double". */
  operator: string;
  inputs: readonly string[];
  outputs: readonly string[];
  defaults?: Record<string, AttributeSpec>;
  nodes: readonly NodeSpec[];
}

export interface ModelSpec extends GraphSpec {
  /** 18 by default. */
  opset?: number;
  /** 3 by default. */
  mlOpset?: number;
  functions?: readonly FunctionSpec[];
}

export function tensor(
  dtype: DType,
  shape: readonly number[],
  elements: ArrayLike<Scalar> | ((position: number) => Scalar),
): TensorData {
  const list =
    typeof elements === "function" ? Array.from({ length: countOf(shape) }, (_, i) => elements(i)) : elements;
  return fromElements(dtype, shape, list);
}

export const texts = (shape: readonly number[], ...strings: string[]): TensorSpec => ({
  dtype: "string",
  shape,
  bytes: new Uint8Array(),
  strings,
});

/** A list of int64, as shapes and axes are. */
export const int64s = (...elements: Scalar[]): TensorData => tensor("int64", [elements.length], elements);

/** An operator of another domain has it in front: "com.microsoft.Gelu". */
export function node(
  operator: string,
  inputs: readonly string[],
  outputs: string | readonly string[],
  attributes: Record<string, AttributeSpec> = {},
  name?: string,
): NodeSpec {
  return { operator, inputs, outputs: [outputs].flat(), attributes, name };
}

export function writeModel(model: ModelSpec): Uint8Array {
  const { opset = 18, mlOpset = 3, functions = [] } = model;
  const domains = new Set(["", ...[model, ...functions].flatMap(domainsOf)]);
  const opsets = [...domains].map((domain) =>
    encode([1, domain], [2, BigInt(domain === "" ? opset : domain === "ai.onnx.ml" ? mlOpset : 1)]),
  );
  return encode([1, 10n], [7, writeGraph(model)], [8, opsets], [25, functions.map((f) => writeFunction(f, opsets))]);
}

export function writeTensor(name: string, { dtype, shape, bytes, strings, external }: TensorSpec): Uint8Array {
  const entries = Object.entries(external ?? {}).map(([key, value]) => encode([1, key], [2, String(value)]));
  const content: Field[] = external
    ? [
        [13, entries],
        [14, 1n],
      ]
    : [strings ? [6, strings] : [9, bytes]];
  return encode([1, shape.map(BigInt)], [2, BigInt(elementTypeCode(dtype))], [8, name], ...content);
}

type Payload = bigint | number | string | Uint8Array | undefined;
type Field = readonly [number: number, payload: Payload | readonly Payload[]];

/** A message from its fields. A list repeats a field. */
export function encode(...fields: Field[]): Uint8Array {
  const writer = new PbfWriter();
  for (const [number, payloads] of fields) {
    for (const payload of Array.isArray(payloads) ? payloads : [payloads]) {
      if (typeof payload === "number") writer.writeFloatField(number, payload);
      else if (typeof payload === "string") writer.writeStringField(number, payload);
      else if (typeof payload === "bigint") writeInt64(writer, number, payload);
      else if (payload !== undefined) writer.writeBytesField(number, payload);
    }
  }
  return writer.finish();
}

function writeInt64(writer: PbfWriter, number: number, value: bigint): void {
  writer.writeTag(number, 0);
  writer.realloc(10);
  let rest = BigInt.asUintN(64, value);
  for (; rest > 0x7fn; rest >>= 7n) writer.buf[writer.pos++] = Number(rest & 0x7fn) | 0x80;
  writer.buf[writer.pos++] = Number(rest);
}

function splitName(operator: string): [domain: string, name: string] {
  const dot = operator.lastIndexOf(".");
  return [operator.slice(0, Math.max(dot, 0)), operator.slice(dot + 1)];
}

const isGraphSpec = (attribute: AttributeSpec): attribute is GraphSpec =>
  typeof attribute === "object" && "nodes" in attribute;

const domainsOf = ({ nodes }: { nodes: readonly NodeSpec[] }): string[] =>
  nodes.flatMap(({ operator, attributes }) => [
    splitName(operator)[0],
    ...Object.values(attributes).filter(isGraphSpec).flatMap(domainsOf),
  ]);

function writeGraph({ inputs = [], outputs, constants = {}, nodes }: GraphSpec): Uint8Array {
  const initializers = Object.entries(constants).map(([name, data]) => writeTensor(name, data));
  return encode(
    [1, nodes.map(writeNode)],
    [2, "graph"],
    [5, initializers],
    [11, writeValues(inputs)],
    [12, writeValues(outputs)],
  );
}

function writeValues(values: GraphSpec["outputs"]): Uint8Array[] {
  if (Array.isArray(values)) return values.map((name) => encode([1, name]));
  return Object.entries(values as Record<string, TypeSpec>).map(([name, type]) =>
    encode([1, name], [2, writeType(type)]),
  );
}

function writeType([dtype, shape]: TypeSpec): Uint8Array {
  const [, container, key, rest] = /^(sequence of|optional|map from (\w+) to) (.*)$/.exec(dtype) ?? [];
  if (key) return encode([5, encode([1, BigInt(elementTypeCode(key))], [2, writeType([rest])])]);
  if (container) return encode([container === "optional" ? 9 : 4, encode([1, writeType([rest, shape])])]);
  const axes = shape?.map((size) => encode(typeof size === "number" ? [1, BigInt(size)] : [2, size ?? undefined]));
  return encode([1, encode([1, BigInt(elementTypeCode(dtype))], [2, axes && encode([1, axes])])]);
}

function writeNode({ operator, inputs, outputs, attributes, name }: NodeSpec): Uint8Array {
  const [domain, type] = splitName(operator);
  return encode([1, inputs], [2, outputs], [3, name], [4, type], [5, writeAttributes(attributes)], [7, domain]);
}

function writeFunction({ operator, inputs, outputs, defaults = {}, nodes }: FunctionSpec, opsets: Uint8Array[]) {
  const [domain, name] = splitName(operator);
  const body: Field[] = [
    [7, nodes.map(writeNode)],
    [9, opsets],
    [10, domain],
    [11, writeAttributes(defaults)],
  ];
  return encode([1, name], [4, inputs], [5, outputs], ...body);
}

/** The field of a single value. Its type's code is one less, and a list's field and code are five more. */
const SCALAR_FIELDS: Record<string, number> = { number: 2, bigint: 3, string: 4 };

function writeAttributes(attributes: Record<string, AttributeSpec>): Uint8Array[] {
  return Object.entries(attributes).map(([name, value]) => {
    const typed = (field: number, payload: Field[1]) => encode([1, name], [field, payload], [20, BigInt(field - 1)]);
    if (typeof value !== "object") return typed(SCALAR_FIELDS[typeof value], value);
    if ("reference" in value) return encode([1, name], [21, value.reference]);
    if ("nodes" in value) return typed(6, writeGraph(value));
    if ("bytes" in value) return typed(5, writeTensor("", value));
    return typed(SCALAR_FIELDS[typeof (value[0] ?? 0n)] + 5, value);
  });
}
