/**
 * The source graph: a program as its author wrote it, with operators unexpanded and ranks possibly unknown. It is the
 * one form that is saved, hashed and compared, and running never changes it. Values are joined by name.
 */

import type { Constant } from "./constant.ts";
import type { DType } from "./dtype.ts";

export interface SourceGraph {
  readonly inputs: readonly SourceValue[];
  readonly outputs: readonly SourceValue[];
  readonly constants: ReadonlyMap<string, Constant>;
  /** In an order in which they can run. A nested graph may use the names of the graphs around it. */
  readonly nodes: readonly SourceNode[];
  /** Operators that the program defines for itself. Only the outermost graph has any. */
  readonly functions: readonly SourceFunction[];
}

export interface SourceValue {
  readonly name: string;
  /** Undefined where the source does not say, or where the type is `foreign`. */
  readonly dtype: DType | undefined;
  /** Each axis is fixed, named or free. Undefined where the rank is unknown. */
  readonly shape: readonly (number | string | null)[] | undefined;
  /** A declared type that is no tensor of one of our dtypes, in words: "sequence", "string tensor". */
  readonly foreign?: string;
}

export interface SourceNode {
  /** "" for the standard ONNX operators, and "tensorkiln" for those of traced functions. */
  readonly domain: string;
  readonly operator: string;
  /** The version of the domain's operator set. */
  readonly version: number;
  /** The node's name in messages, or "". It has no bearing on what the program computes. */
  readonly label: string;
  /** "" leaves out an optional operand or result. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly attributes: ReadonlyMap<string, Attribute>;
}

export type Attribute =
  null | boolean | number | bigint | string | Constant | SourceGraph | AttributeReference | readonly Attribute[];

/** Inside a function: the value that the calling node gives to the attribute of this name. */
export interface AttributeReference {
  readonly reference: string;
}

export interface SourceFunction {
  readonly domain: string;
  readonly operator: string;
  /** For the attributes that a calling node leaves out. */
  readonly defaults: ReadonlyMap<string, Attribute>;
  readonly body: SourceGraph;
}

const has = (attribute: Attribute, key: string): boolean =>
  typeof attribute === "object" && attribute !== null && key in attribute;

export const isList = (attribute: Attribute): attribute is readonly Attribute[] => Array.isArray(attribute);
export const isTensor = (attribute: Attribute): attribute is Constant => has(attribute, "dtype");
export const isGraph = (attribute: Attribute): attribute is SourceGraph => has(attribute, "nodes");
export const isReference = (attribute: Attribute): attribute is AttributeReference => has(attribute, "reference");

/** The graphs among a node's attributes. */
export function nestedGraphs(node: SourceNode): SourceGraph[] {
  const graphs: SourceGraph[] = [];
  const visit = (attribute: Attribute): void => {
    if (isList(attribute)) attribute.forEach(visit);
    else if (isGraph(attribute)) graphs.push(attribute);
  };
  node.attributes.forEach(visit);
  return graphs;
}

/** A graph, and then those of its functions and nodes at every depth. */
export function allGraphs(graph: SourceGraph): SourceGraph[] {
  const inner = [...graph.functions.map(({ body }) => body), ...graph.nodes.flatMap(nestedGraphs)];
  return [graph, ...inner.flatMap(allGraphs)];
}

/** The domain of the nodes that are our own primitives, as a traced function's are. */
export const OWN_DOMAIN = "tensorkiln";

/** The domain of ONNX's operators for classical machine learning. */
export const ML_DOMAIN = "ai.onnx.ml";
