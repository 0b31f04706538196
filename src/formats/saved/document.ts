/**
 * A source graph as a tree of JSON values, with its tensors set aside and referred to by position. Both forms of a
 * saved program hold this tree, so one reader checks both. docs/file-format.md is the specification.
 */

import { TensorkilnError } from "../../error.ts";
import { type Constant, unsealed } from "../../graph/constant.ts";
import type { TensorData } from "../../graph/data.ts";
import { DTYPES, type DType } from "../../graph/dtype.ts";
import {
  type Attribute,
  isGraph,
  isList,
  isTensor,
  type SourceGraph,
  type SourceNode,
  type SourceValue,
} from "../../graph/source.ts";
import { isRecord, isShape } from "../bytes.ts";
import { numberToJson, spelledNumber } from "../json-tensor.ts";

export type Tree = null | boolean | number | string | readonly Tree[] | { readonly [key: string]: Tree };

/** The version that this release writes. It reads every version up to this one. */
export const VERSION = 1;

/** Far deeper than any real program nests, and far short of overflowing the stack. */
export const MAX_DEPTH = 512;

export const damaged = (problem: string): TensorkilnError =>
  new TensorkilnError("model", `the saved program is damaged: ${problem}`);

export function requireKnownVersion(version: unknown): void {
  if (!Number.isInteger(version) || (version as number) < 1) throw damaged("it has no valid version");
  if ((version as number) <= VERSION) return;
  const message = `the saved program is of version ${version}, which is newer than this release reads (${VERSION})`;
  throw new TensorkilnError("unsupported", `${message}; upgrade tensorkiln`);
}

export function graphToTree(source: SourceGraph): { tree: Tree; tensors: TensorData[] } {
  const { tree, constants } = treeOf(source);
  return { tree, tensors: constants.map(unsealed) };
}

/** For a graph whose constants may be sealed. */
export function treeOf(source: SourceGraph): { tree: Tree; constants: Constant[] } {
  const positions = new Map<Constant, number>();
  const tensor = (constant: Constant): number => {
    const position = positions.get(constant) ?? positions.size;
    positions.set(constant, position);
    return position;
  };
  const attribute = (item: Attribute): Tree => {
    if (typeof item === "bigint") return { bigint: String(item) };
    if (typeof item === "number") return numberToJson(item) === item ? item : { number: numberToJson(item) };
    if (typeof item !== "object" || item === null) return item;
    if (isList(item)) return item.map(attribute);
    if (isTensor(item)) return { tensor: tensor(item) };
    return isGraph(item) ? { graph: graph(item) } : { reference: item.reference };
  };
  const attributes = (items: ReadonlyMap<string, Attribute>): Tree =>
    [...items].map(([name, item]) => [name, attribute(item)]);
  const value = ({ name, dtype, shape, foreign }: SourceValue): Tree => ({
    name,
    dtype: dtype ?? null,
    shape: shape ?? null,
    ...(foreign !== undefined && { foreign }),
  });
  const graph = ({ inputs, outputs, constants, nodes, functions }: SourceGraph): Tree => ({
    inputs: inputs.map(value),
    outputs: outputs.map(value),
    constants: [...constants].map(([name, data]) => [name, tensor(data)]),
    nodes: nodes.map((node) => ({
      domain: node.domain,
      operator: node.operator,
      version: node.version,
      label: node.label,
      inputs: node.inputs,
      outputs: node.outputs,
      attributes: attributes(node.attributes),
    })),
    functions: functions.map(({ domain, operator, defaults, body }) => ({
      domain,
      operator,
      defaults: attributes(defaults),
      body: graph(body),
    })),
  });
  return { tree: graph(source), constants: [...positions.keys()] };
}

function expect<T>(item: unknown, holds: (item: unknown) => item is T, what: string): T {
  if (!holds(item)) throw damaged(`expected ${what}, and found ${describe(item)}`);
  return item;
}

const describe = (item: unknown): string =>
  typeof item === "object" && item !== null ? "something else" : String(item).slice(0, 40);

export const asRecord = (item: unknown, what: string): Record<string, unknown> => expect(item, isRecord, what);
export const asList = (item: unknown, what: string): unknown[] => expect(item, Array.isArray, `a list of ${what}`);
export const asText = (item: unknown): string => expect(item, (x) => typeof x === "string", "a string");
const asDType = (item: unknown): DType => expect(item, (x): x is DType => DTYPES.includes(x as DType), "a dtype");
const asCount = (item: unknown): number => expect(item, (x): x is number => isShape([x]), "a whole number");

export function asTensorType(item: unknown): { dtype: DType; shape: number[] } {
  const { dtype, shape } = asRecord(item, "a tensor");
  return { dtype: asDType(dtype), shape: expect(shape, isShape, "a shape") };
}

function asMap<T>(item: unknown, what: string, read: (value: unknown) => T): Map<string, T> {
  const pairs = asList(item, what).map((pair) => asList(pair, "a name and a value"));
  return new Map(pairs.map(([name, value]) => [asText(name), read(value)]));
}

function asValue(item: unknown): SourceValue {
  const { name, dtype, shape, foreign } = asRecord(item, "an input or output");
  const asSize = (size: unknown): number | string | null =>
    size === null || typeof size === "string" ? size : asCount(size);
  return {
    name: asText(name),
    dtype: dtype === null ? undefined : asDType(dtype),
    shape: shape === null ? undefined : asList(shape, "sizes").map(asSize),
    ...(foreign !== undefined && { foreign: asText(foreign) }),
  };
}

/** Checks the form of an untrusted tree. What its nodes mean is checked when they are expanded. */
export function graphFromTree(tree: unknown, tensors: readonly Constant[], maxDepth: number = MAX_DEPTH): SourceGraph {
  const tensor = (position: unknown): Constant => {
    if (asCount(position) >= tensors.length) throw damaged(`it refers to tensor ${position} of ${tensors.length}`);
    return tensors[position as number];
  };
  const attribute = (item: unknown, depth: number): Attribute => {
    if (depth > maxDepth) throw damaged("it nests too deeply");
    if (Array.isArray(item)) return item.map((element) => attribute(element, depth + 1));
    if (item === null || ["boolean", "number", "string"].includes(typeof item)) return item as Attribute;
    const tagged = asRecord(item, "an attribute");
    if ("tensor" in tagged) return tensor(tagged.tensor);
    if ("graph" in tagged) return graph(tagged.graph, depth + 1);
    if ("reference" in tagged) return { reference: asText(tagged.reference) };
    if (typeof tagged.bigint === "string" && /^-?\d{1,40}$/.test(tagged.bigint)) return BigInt(tagged.bigint);
    return expect(spelledNumber(tagged.number), (x) => typeof x === "number", "an attribute");
  };
  const attributes = (item: unknown, depth: number): Map<string, Attribute> =>
    asMap(item, "attributes", (value) => attribute(value, depth));
  const node = (item: unknown, depth: number): SourceNode => {
    const fields = asRecord(item, "a node");
    return {
      domain: asText(fields.domain),
      operator: asText(fields.operator),
      version: asCount(fields.version),
      label: asText(fields.label),
      inputs: asList(fields.inputs, "names").map(asText),
      outputs: asList(fields.outputs, "names").map(asText),
      attributes: attributes(fields.attributes, depth),
    };
  };
  const graph = (item: unknown, depth: number): SourceGraph => {
    if (depth > maxDepth) throw damaged("it nests too deeply");
    const { inputs, outputs, constants, nodes, functions } = asRecord(item, "a graph");
    return {
      inputs: asList(inputs, "inputs").map(asValue),
      outputs: asList(outputs, "outputs").map(asValue),
      constants: asMap(constants, "constants", tensor),
      nodes: asList(nodes, "nodes").map((element) => node(element, depth)),
      functions: asList(functions, "functions").map((element) => {
        const { domain, operator, defaults, body } = asRecord(element, "a function");
        return {
          domain: asText(domain),
          operator: asText(operator),
          defaults: attributes(defaults, depth),
          body: graph(body, depth + 1),
        };
      }),
    };
  };
  return graph(tree, 0);
}
