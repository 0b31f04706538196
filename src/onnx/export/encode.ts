/** Writes a source graph of ONNX's operators as a model file. The field numbers are those of `onnx.proto`. */

import { PbfWriter } from "pbf";
import { TensorkilnError } from "../../error.ts";
import { type Constant, unsealed } from "../../graph/constant.ts";
import { elementsOf } from "../../graph/data.ts";
import {
  type Attribute,
  allGraphs,
  isGraph,
  isList,
  isTensor,
  ML_DOMAIN,
  type SourceGraph,
  type SourceNode,
  type SourceValue,
} from "../../graph/source.ts";
import { describeNode } from "../attributes.ts";
import { type EdgeType, edgeTypeOf } from "../edge-types.ts";
import { elementTypeCode } from "../element-types.ts";
import { inlined } from "../stepwise/inline.ts";

/** A message in pieces, so that a weight is never copied. */
type Chunks = Uint8Array[];

function written(write: (writer: PbfWriter) => void): Chunks {
  const writer = new PbfWriter();
  write(writer);
  return [writer.finish()];
}

/** pbf's own integers stop at 2⁵³. */
function varint(value: number | bigint): Chunks {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 0x7f; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return [Uint8Array.of(...bytes, Number(rest))];
}

const integer = (field: number, value: number | bigint): Chunks => [...varint(field << 3), ...varint(value)];
const float = (field: number, value: number): Chunks => written((writer) => writer.writeFloatField(field, value));
const text = (field: number, value: string): Chunks => written((writer) => writer.writeStringField(field, value));

function message(field: number, ...parts: Chunks[]): Chunks {
  const chunks = parts.flat();
  return [...varint((field << 3) | 2), ...varint(chunks.reduce((sum, { length }) => sum + length, 0)), ...chunks];
}

/** For each kind of attribute: its field and its `AttributeType`, and then those of a list of them. */
const KINDS = {
  float: [2, 1, 7, 6],
  int: [3, 2, 8, 7],
  string: [4, 3, 9, 8],
  tensor: [5, 4, 10, 9],
  graph: [6, 5, 11, 10],
} as const;

/** A source graph does not say what an empty list is of. These are the names of the lists that are not of integers. */
const STRING_LISTS = /strings?(_|$)|^activations$|^stopwords$|^separators$|_modes$/;
const FLOAT_LISTS =
  /floats?(_|$)|weights$|(?<!default_)values$|^scales?$|^offset$|^activation_|coefficients|intercepts|hitrates|_vectors$|^prob_|^rho$|_params$/;

/** The attributes of `ai.onnx.ml` that really are tensors. Any other is a long list, which the reader has made one. */
const isTensorOfMl = ({ operator }: SourceNode, name: string): boolean =>
  name.endsWith("_tensor") ||
  (operator === "TreeEnsemble" && /^(leaf_weights|membership_values|nodes_(splits|modes|hitrates))$/.test(name));

/** Smaller tensors stay in the model, where tools read shapes and axes from them. */
const MIN_EXTERNAL_BYTES = 1024;
const EXTERNAL_ALIGNMENT = 4096;

const refuse = (problem: string): never => {
  throw new TensorkilnError("unsupported", `the program cannot be saved as ONNX: ${problem}`);
};

class Encoder {
  readonly data: Chunks = [];
  private dataLength = 0;
  private readonly location: string | undefined;

  constructor(location: string | undefined) {
    this.location = location;
  }

  graph({ nodes, constants, inputs, outputs }: SourceGraph): Chunks {
    return [
      ...nodes.flatMap((node) => message(1, this.node(node))),
      ...text(2, "graph"),
      ...[...constants].flatMap(([name, data]) => message(5, text(8, name), this.tensor(data))),
      ...inputs.flatMap((input) => message(11, valueInfo(input))),
      ...outputs.flatMap((output) => message(12, valueInfo(output))),
    ];
  }

  private node(node: SourceNode): Chunks {
    return [
      ...node.inputs.flatMap((name) => text(1, name)),
      ...node.outputs.flatMap((name) => text(2, name)),
      ...(node.label ? text(3, node.label) : []),
      ...text(4, node.operator),
      ...[...node.attributes].flatMap(([name, value]) => message(5, text(1, name), this.attribute(node, name, value))),
      ...text(7, node.domain),
    ];
  }

  private attribute(node: SourceNode, name: string, given: Attribute): Chunks {
    const isLongList = node.domain === ML_DOMAIN && isTensor(given) && !isTensorOfMl(node, name);
    const value = isLongList ? [...elementsOf(unsealed(given))] : given;
    const isMany = isList(value) && !isForeignTensor(value);
    const items = isMany ? value : [value];
    const kindOf = (item: Attribute | undefined): keyof typeof KINDS => {
      if (item === undefined) return STRING_LISTS.test(name) ? "string" : FLOAT_LISTS.test(name) ? "float" : "int";
      if (typeof item !== "object")
        return typeof item === "string" ? "string" : typeof item === "number" ? "float" : "int";
      if (isGraph(item)) return "graph";
      return isTensor(item) || isList(item)
        ? "tensor"
        : refuse(`the attribute ${name} of ${describeNode(node)} was not kept`);
    };
    const kind = kindOf(items[0]);
    const [field, type] = KINDS[kind].slice(isMany ? 2 : 0);
    const encoded = items.flatMap((item) => {
      if (typeof item !== "object")
        return kind === "string"
          ? text(field, item as string)
          : kind === "int"
            ? integer(field, item as bigint)
            : float(field, item as number);
      return message(
        field,
        isGraph(item) ? this.graph(item) : isList(item) ? this.foreignTensor(item) : this.tensor(item as Constant),
      );
    });
    return [...integer(20, type), ...encoded];
  }

  private tensor(constant: Constant): Chunks {
    const { dtype, shape, bytes } = unsealed(constant);
    return [...tensorType(elementTypeCode(dtype), shape), ...this.contents(bytes)];
  }

  private foreignTensor([code, shape, packed]: readonly Attribute[]): Chunks {
    const contents = isList(packed)
      ? packed.flatMap((item) => text(6, item as string))
      : this.contents(unsealed(packed as Constant).bytes);
    return [...tensorType(code as bigint, shape as bigint[]), ...contents];
  }

  private contents(bytes: Uint8Array): Chunks {
    if (this.location === undefined || bytes.length < MIN_EXTERNAL_BYTES) return message(9, [bytes]);
    const gap = (EXTERNAL_ALIGNMENT - (this.dataLength % EXTERNAL_ALIGNMENT)) % EXTERNAL_ALIGNMENT;
    const entries = { location: this.location, offset: this.dataLength + gap, length: bytes.length };
    this.data.push(new Uint8Array(gap), bytes);
    this.dataLength += gap + bytes.length;
    return [
      ...Object.entries(entries).flatMap(([key, value]) => message(13, text(1, key), text(2, String(value)))),
      ...integer(14, 1),
    ];
  }
}

/** The reader spells a tensor of strings, packed integers or 8-bit floats as [element type, shape, contents]. */
const isForeignTensor = (list: readonly Attribute[]): boolean => typeof list[0] === "bigint" && Array.isArray(list[1]);

const tensorType = (code: number | bigint, shape: readonly (number | bigint)[]): Chunks => [
  ...shape.flatMap((size) => integer(1, size)),
  ...integer(2, code),
];

function valueInfo(value: SourceValue): Chunks {
  const type = edgeTypeOf(value);
  const isStated = type !== undefined && (type.kind !== "tensor" || type.element !== undefined);
  return [...text(1, value.name), ...(isStated ? message(2, typeProto(type, value.shape)) : [])];
}

function typeProto(type: EdgeType, shape?: SourceValue["shape"]): Chunks {
  if (type.kind === "map")
    return message(
      5,
      integer(1, elementTypeCode(type.key)),
      message(2, typeProto({ kind: "tensor", element: type.value })),
    );
  if (type.kind !== "tensor") return message(type.kind === "sequence" ? 4 : 9, message(1, typeProto(type.content)));
  const axes = shape?.map((size) =>
    message(1, size === null ? [] : typeof size === "number" ? integer(1, size) : text(2, size)),
  );
  return message(1, integer(1, elementTypeCode(type.element ?? "undefined")), axes ? message(2, ...axes) : []);
}

/** The version of the format that came with an operator set. */
const irVersionFor = (opset: number): number => (opset < 21 ? 9 : opset < 23 ? 10 : Math.min(13, opset - 12));

/** With a `location`, large tensors go in `data`, for a file of that name. Functions are written out where they are called. */
export function encodeOnnx(source: SourceGraph, location?: string): { model: Chunks; data: Chunks } {
  const graph = source.functions.length > 0 ? inlined(source) : source;
  const versions = new Map<string, number>();
  for (const { domain, version } of allGraphs(graph).flatMap(({ nodes }) => nodes)) {
    if ((versions.get(domain) ?? version) !== version)
      refuse(`its functions have other versions of "${domain || "ai.onnx"}" than it has`);
    versions.set(domain, version);
  }
  // A model of other domains alone must still name this one.
  versions.set("", versions.get("") ?? 21);
  const encoder = new Encoder(location);
  const model = [
    ...integer(1, irVersionFor(versions.get("") as number)),
    ...text(2, "tensorkiln"),
    ...message(7, encoder.graph(graph)),
    ...[...versions].flatMap(([domain, version]) => message(8, text(1, domain), integer(2, version))),
  ];
  return { model, data: encoder.data };
}
