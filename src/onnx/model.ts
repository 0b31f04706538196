/** Decodes an ONNX file into a source graph. The field numbers are those of `onnx.proto`. */

import { TensorkilnError } from "../error.ts";
import { MAX_READABLE_ELEMENTS } from "../graph/constant.ts";
import { fromElements, type TensorData } from "../graph/data.ts";
import { MAX_NESTING, MAX_NODES, MAX_SYMBOL, overLimit } from "../graph/limits.ts";
import {
  type Attribute,
  isList,
  ML_DOMAIN,
  type SourceFunction,
  type SourceGraph,
  type SourceNode,
  type SourceValue,
} from "../graph/source.ts";
import { mapInStages, type Stages } from "../stages.ts";
import { elementTypeName, findDType } from "./element-types.ts";
import { type ExternalReader, type ForeignTensor, readSparseTensor, readTensor } from "./tensor.ts";
import { inRunningOrder } from "./topological-order.ts";
import { Message, WireError } from "./wire.ts";
import { identifyWrongFile } from "./wrong-files.ts";

const MODEL = { graph: 7, opsets: 8, functions: 25 } as const;
const OPSET = { domain: 1, version: 2 } as const;
const GRAPH = { nodes: 1, initializers: 5, inputs: 11, outputs: 12, sparseInitializers: 15 } as const;
const NODE = { inputs: 1, outputs: 2, name: 3, operator: 4, attributes: 5, domain: 7, overload: 8 } as const;
const FUNCTION = {
  name: 1,
  inputs: 4,
  outputs: 5,
  nodes: 7,
  opsets: 9,
  domain: 10,
  defaults: 11,
  overload: 13,
} as const;
const VALUE = { name: 1, type: 2 } as const;
const TYPE = { tensor: 1, sequence: 4, map: 5, sparse: 8, optional: 9 } as const;
const TENSOR_TYPE = { elementType: 1, shape: 2 } as const;
const CONTENT = { ofMap: 2, ofOthers: 1 } as const;
const SHAPE = { axes: 1 } as const;
const AXIS = { size: 1, name: 2 } as const;
const ATTRIBUTE = {
  ...({ name: 1, type: 20, reference: 21, float: 2, int: 3, string: 4, tensor: 5, graph: 6 } as const),
  ...({ floats: 7, ints: 8, strings: 9, tensors: 10, graphs: 11, sparse: 22 } as const),
};

/** The field that holds an attribute's value, by `AttributeProto.AttributeType` from 1. */
const ATTRIBUTE_KINDS = [
  ...(["float", "int", "string", "tensor", "graph"] as const),
  ...(["floats", "ints", "strings", "tensors", "graphs", "sparse"] as const),
];

interface Context {
  readonly versions: ReadonlyMap<string, number>;
  readonly readExternal: ExternalReader | undefined;
  readonly depth: number;
  /** So far, in the whole file. */
  readonly read: { nodes: number };
}

/** The constants are views of `bytes`, which must not change afterwards. It pauses after each node and tensor. */
export function* parseOnnx(bytes: Uint8Array, readExternal?: ExternalReader): Stages<SourceGraph> {
  const model = openModel(bytes);
  const context = { versions: readVersions(model.messages(MODEL.opsets)), readExternal, depth: 0, read: { nodes: 0 } };
  const functions = yield* mapInStages(model.messages(MODEL.functions), (message) => readFunction(message, context));
  const graph = yield* readGraph(model.messages(MODEL.graph)[0], context);
  // Old exporters list every weight as an input too.
  const weights = new Set([...graph.constants.keys(), ...graph.nodes.flatMap((node) => node.outputs)]);
  return { ...graph, inputs: graph.inputs.filter(({ name }) => !weights.has(name)), functions };
}

function openModel(bytes: Uint8Array): Message {
  const refuse = (cause: string): never => {
    throw new TensorkilnError("model", `the file is not an ONNX model: ${cause}`);
  };
  // Every writer starts with field 1, the IR version.
  const startsLikeModel = bytes[0] === 0x08;
  const cutOff = (how: string): never => {
    throw new TensorkilnError("model", `the model file is cut off: ${how}. Download or copy it again`);
  };
  try {
    const model = Message.of(bytes);
    if (model.has(MODEL.graph) && model.has(MODEL.opsets)) return model;
  } catch (error) {
    if (!(error instanceof WireError)) throw error;
    const cause = identifyWrongFile(bytes);
    if (cause !== undefined || !startsLikeModel) refuse(cause ?? "its format is unknown");
    if (error.missing === 0) throw error;
    cutOff(`it has ${bytes.length} bytes, and should have at least ${bytes.length + error.missing}`);
  }
  if (startsLikeModel) cutOff("it ends before its graph or its operator sets, unless it is another kind of message");
  return refuse(identifyWrongFile(bytes) ?? "it has no graph");
}

const domainOf = (name: string): string => (name === "ai.onnx" ? "" : name);

/** Functions of one name differ by their overload. */
const overloaded = (name: string, overload: string): string => (overload === "" ? name : `${name}:${overload}`);

const readVersions = (opsets: readonly Message[]): Map<string, number> =>
  new Map(opsets.map((opset) => [domainOf(opset.string(OPSET.domain)), Number(opset.integer(OPSET.version))]));

function* readFunction(message: Message, outer: Context): Stages<SourceFunction> {
  const versions = new Map([...outer.versions, ...readVersions(message.messages(FUNCTION.opsets))]);
  const context = { ...outer, versions };
  const untyped = (field: number): SourceValue[] =>
    message.strings(field).map((name) => ({ name, dtype: undefined, shape: undefined }));
  return {
    domain: domainOf(message.string(FUNCTION.domain)),
    operator: overloaded(message.string(FUNCTION.name), message.string(FUNCTION.overload)),
    defaults: yield* readAttributes(message.messages(FUNCTION.defaults), context),
    body: {
      inputs: untyped(FUNCTION.inputs),
      outputs: untyped(FUNCTION.outputs),
      constants: new Map(),
      nodes: inRunningOrder(yield* readNodes(message, FUNCTION.nodes, context)),
      functions: [],
    },
  };
}

function* readGraph(message: Message, outer: Context): Stages<SourceGraph> {
  if (outer.depth > MAX_NESTING) throw overLimit("the model's graphs nest too deeply", MAX_NESTING);
  const context = { ...outer, depth: outer.depth + 1 };
  const constants = new Map<string, TensorData>();
  const nodes: SourceNode[] = [];
  for (const [field, read] of [
    [GRAPH.initializers, readTensor],
    [GRAPH.sparseInitializers, readSparseTensor],
  ] as const) {
    for (const tensor of message.eachMessage(field)) {
      const { name, data } = read(tensor, context.readExternal);
      if ("dtype" in data) constants.set(name, data);
      else nodes.push(foreignConstant(name, data, context));
      yield;
    }
  }
  for (const node of yield* readNodes(message, GRAPH.nodes, context)) nodes.push(node);
  const [inputs, outputs] = [GRAPH.inputs, GRAPH.outputs].map((field) =>
    message.messages(field).map((value) => readValue(value, outer.depth === 0)),
  );
  return { inputs, outputs, constants, nodes: inRunningOrder(nodes), functions: [] };
}

/** A source graph has no type for these tensors, so it spells one as the list [element type, shape, packed bytes or strings]. */
const tensorAttribute = (data: TensorData | ForeignTensor): Attribute =>
  "dtype" in data ? data : [BigInt(data.elementType), data.shape.map(BigInt), data.packed];

const foreignConstant = (name: string, data: ForeignTensor, { versions }: Context): SourceNode => ({
  domain: "",
  operator: "Constant",
  version: versions.get("") ?? 1,
  label: name,
  inputs: [],
  outputs: [name],
  attributes: new Map([["value", tensorAttribute(data)]]),
});

/** They are counted first, since a node takes a hundred times the memory of its bytes. */
function readNodes(message: Message, field: number, context: Context): Stages<SourceNode[]> {
  context.read.nodes += message.count(field);
  if (context.read.nodes > MAX_NODES) throw overLimit("the model has too many nodes", MAX_NODES);
  return mapInStages(message.eachMessage(field), (node) => readNode(node, context));
}

function* readNode(message: Message, context: Context): Stages<SourceNode> {
  const domain = domainOf(message.string(NODE.domain));
  const attributes = yield* readAttributes(message.messages(NODE.attributes), context);
  if (domain === ML_DOMAIN) for (const [name, attribute] of attributes) attributes.set(name, compacted(attribute));
  return {
    domain,
    operator: overloaded(message.string(NODE.operator), message.string(NODE.overload)),
    version: context.versions.get(domain) ?? 1,
    label: message.string(NODE.name),
    inputs: message.strings(NODE.inputs),
    outputs: message.strings(NODE.outputs),
    attributes,
  };
}

/** A forest keeps millions of numbers in its attributes. As tensors they stay out of the program's text. */
function compacted(attribute: Attribute): Attribute {
  if (!isList(attribute) || attribute.length <= MAX_READABLE_ELEMENTS) return attribute;
  const dtype = typeof attribute[0] === "bigint" ? "int64" : typeof attribute[0] === "number" ? "float32" : undefined;
  return dtype ? fromElements(dtype, [attribute.length], attribute as readonly number[]) : attribute;
}

function* readAttributes(messages: readonly Message[], context: Context): Stages<Map<string, Attribute>> {
  const attributes = new Map<string, Attribute>();
  for (const message of messages) {
    const [name, kind] = [message.string(ATTRIBUTE.name), kindOf(message)];
    if (kind === "graph" || kind === "graphs") {
      const graphs = yield* mapInStages(message.messages(ATTRIBUTE[kind]), (graph) => readGraph(graph, context));
      attributes.set(name, kind === "graphs" ? graphs : (graphs.at(-1) ?? null));
    } else attributes.set(name, readAttribute(message, kind, context));
  }
  return attributes;
}

type AttributeKind = (typeof ATTRIBUTE_KINDS)[number] | "reference" | undefined;

const kindOf = (attribute: Message): AttributeKind =>
  attribute.has(ATTRIBUTE.reference)
    ? "reference"
    : (ATTRIBUTE_KINDS[Number(attribute.integer(ATTRIBUTE.type)) - 1] ??
      ATTRIBUTE_KINDS.find((candidate) => attribute.has(ATTRIBUTE[candidate])));

function readAttribute(
  message: Message,
  kind: Exclude<AttributeKind, "graph" | "graphs">,
  context: Context,
): Attribute {
  // A type, as `Optional` takes, says nothing that we use.
  if (kind === undefined) return null;
  const field = ATTRIBUTE[kind];
  const tensors = (read: typeof readTensor): Attribute[] =>
    message.messages(field).map((tensor) => tensorAttribute(read(tensor, context.readExternal).data));
  switch (kind) {
    case "reference":
      return { reference: message.string(field) };
    case "float":
      return message.floats(field).at(-1) ?? 0;
    case "int":
      return message.integer(field);
    case "string":
      return message.string(field);
    case "tensor":
      return tensors(readTensor).at(-1) ?? null;
    case "sparse":
      return tensors(readSparseTensor).at(-1) ?? null;
    case "floats":
      return message.floats(field);
    case "ints":
      return message.integers(field);
    case "strings":
      return message.strings(field);
    case "tensors":
      return tensors(readTensor);
  }
}

/** Only at the model's own edge does it matter what a sequence or an optional holds. */
function readValue(message: Message, isAtEdge: boolean): SourceValue {
  const unknown = { name: message.string(VALUE.name), dtype: undefined, shape: undefined };
  const type = message.message(VALUE.type);
  const tensor = type?.message(TYPE.tensor);
  if (tensor === undefined) {
    const foreign = isAtEdge ? wordsFor(type) : containerOf(type);
    return foreign === undefined ? unknown : { ...unknown, foreign };
  }
  const code = Number(tensor.integer(TENSOR_TYPE.elementType));
  const shape = tensor.message(TENSOR_TYPE.shape)?.messages(SHAPE.axes).map(readAxis);
  const value = { ...unknown, dtype: findDType(code), shape };
  return value.dtype !== undefined || code === 0 ? value : { ...value, foreign: `${elementTypeName(code)} tensor` };
}

const containerOf = (type: Message | undefined): "sequence" | "map" | "sparse" | "optional" | undefined =>
  (["sequence", "map", "sparse", "optional"] as const).find((kind) => type?.has(TYPE[kind]));

/** Such as "optional sequence of float32 tensor", or "map from string to float32 tensor". */
function wordsFor(type: Message | undefined, depth = 0): string | undefined {
  const named = (message: Message): string => elementTypeName(Number(message.integer(TENSOR_TYPE.elementType)));
  const [tensor, kind] = [type?.message(TYPE.tensor), containerOf(type)];
  if (tensor) return `${named(tensor)} tensor`;
  const container = kind && type?.message(TYPE[kind]);
  if (!container || kind === "sparse" || depth > MAX_NESTING) return kind;
  const content =
    wordsFor(container.message(kind === "map" ? CONTENT.ofMap : CONTENT.ofOthers), depth + 1) ?? "anything";
  return `${kind === "map" ? `map from ${named(container)} to` : kind === "sequence" ? "sequence of" : kind} ${content}`;
}

function readAxis(message: Message): number | string | null {
  if (!message.has(AXIS.size)) return message.string(AXIS.name) || null;
  // Paddle and Keras write -1 for a free axis.
  const size = Number(message.integer(AXIS.size));
  return size >= 0 && size <= MAX_SYMBOL ? size : null;
}
