/**
 * Rewrites a model to hold the int64 numbers of strings in their place: see `string-table.ts`. Whatever only moves strings,
 * compares them or looks them up then compiles as it does for integers.
 */

import { attributedTo, TensorkilnError } from "../../error.ts";
import { countOf } from "../../graph/data.ts";
import {
  type Attribute,
  isGraph,
  isList,
  ML_DOMAIN,
  nestedGraphs,
  type SourceGraph,
  type SourceNode,
  type SourceValue,
} from "../../graph/source.ts";
import { describeNode } from "../attributes.ts";
import { elementTypeCode, STRING } from "../element-types.ts";
import { CONVERSION_DOMAIN } from "./operators.ts";
import type { StringTable } from "./string-table.ts";

/** The attributes that list strings, and their forms for integers. */
const LISTS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    ...{ cats_strings: "cats_int64s", classlabels_strings: "classlabels_int64s", keys_strings: "keys_int64s" },
    ...{ pool_strings: "pool_int64s", string_vocabulary: "int64_vocabulary", values_strings: "values_int64s" },
    ...{ classes_strings: "keys_int64s", value_strings: "value_ints", value_string: "value_int" },
  }),
);

/** Their results are elements of their inputs. */
const CARRIERS: ReadonlySet<string> = new Set([
  ...[
    "ArrayFeatureExtractor",
    "CenterCropPad",
    "Compress",
    "Concat",
    "ConcatFromSequence",
    "DepthToSpace",
    "DictVectorizer",
    "Expand",
    "Flatten",
  ],
  ...[
    "Gather",
    "GatherElements",
    "GatherND",
    "Identity",
    "OneHot",
    "Optional",
    "OptionalGetElement",
    "Pad",
    "Reshape",
    "ReverseSequence",
  ],
  ...[
    "Scatter",
    "ScatterElements",
    "ScatterND",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceErase",
    "SequenceInsert",
    "Slice",
  ],
  ...[
    "SpaceToDepth",
    "Split",
    "SplitToSequence",
    "Squeeze",
    "Tile",
    "Transpose",
    "Trilu",
    "Unique",
    "Unsqueeze",
    "Where",
  ],
]);

/** They take strings, and their first result is strings. */
const EDITORS: ReadonlySet<string> = new Set(["StringConcat", "StringNormalizer", "StringSplit", "Tokenizer"]);

/** The others that may take strings. */
const READERS: ReadonlySet<string> = new Set([
  ...[
    "CastMap",
    "Equal",
    "LabelEncoder",
    "OneHotEncoder",
    "OptionalHasElement",
    "RegexFullMatch",
    "SequenceLength",
    "Shape",
    "Size",
  ],
  ...["TfIdfVectorizer", "Parse", "Rank"],
]);

const namesStrings = (type: Attribute | undefined): boolean =>
  type === BigInt(STRING) || type === "STRING" || type === "TO_STRING";

/** The parser spells one as [element type, shape, strings]. */
const isStringTensor = (name: string, attribute: Attribute | undefined): attribute is readonly Attribute[] =>
  (name === "value" || name.endsWith("_tensor")) &&
  attribute !== undefined &&
  isList(attribute) &&
  namesStrings(attribute[0]);

const makesStrings = ({ operator, attributes }: SourceNode): boolean =>
  ["to", "cast_to", "dtype"].some((name) => namesStrings(attributes.get(name))) ||
  ["value", "values_tensor"].some((name) => isStringTensor(name, attributes.get(name))) ||
  (operator !== "ZipMap" &&
    ["value_string", "value_strings", "values_strings", "classlabels_strings"].some((name) =>
      isFilled(attributes.get(name)),
    ));

/** Converters write an empty list for the kind that they do not use. */
const isFilled = (attribute: Attribute | undefined): boolean =>
  attribute !== undefined && !(isList(attribute) && attribute.length === 0);

export const mentionsStrings = (node: SourceNode): boolean =>
  makesStrings(node) ||
  [...node.attributes].some(
    ([name, attribute]) => (LISTS.has(name) && isFilled(attribute)) || isStringTensor(name, attribute),
  );

/** `model` must have been inlined. `table` is given its strings. */
export const withStringsNumbered = (model: SourceGraph, table: StringTable): SourceGraph =>
  new Numbering(table).graph(model, []);

class Numbering {
  private readonly table: StringTable;
  /** The names of the tensors of strings, and of what holds those. */
  private readonly texts: Set<string> = new Set();

  constructor(table: StringTable) {
    this.table = table;
  }

  /** `args` are the names that the graph's last inputs stand for. */
  graph(graph: SourceGraph, args: readonly string[]): SourceGraph {
    const holdsStrings = ({ foreign }: SourceValue, i: number): boolean =>
      foreign?.endsWith("string tensor") || this.texts.has(args.at(i - graph.inputs.length) ?? "");
    for (const { name } of graph.inputs.filter(holdsStrings)) this.texts.add(name);
    const nodes = graph.nodes.flatMap((node) => {
      try {
        return this.respelt(node).map((each) => this.node(each));
      } catch (error) {
        throw attributedTo(describeNode(node), error);
      }
    });
    return { ...graph, nodes };
  }

  /** Nodes that do the same, and do not care how strings are numbered. */
  private respelt(node: SourceNode): SourceNode[] {
    const { operator, inputs, outputs, attributes } = node;
    const isText = this.texts.has(inputs[0]);
    const made = (name: string, from: readonly string[], to: readonly string[], domain = ""): SourceNode => ({
      ...node,
      domain,
      operator: name,
      version: 13,
      inputs: from,
      outputs: to,
      attributes: new Map(),
    });
    const [first, second, third] = [1, 2, 3].map((i) => `${outputs.find(Boolean)}#step ${i}`);
    if (operator === "Cast" || operator === "CastLike") {
      const toText = namesStrings(attributes.get("to")) || this.texts.has(inputs[1]);
      if (isText === toText) return [isText ? made("Identity", [inputs[0]], outputs) : node];
      if (toText) return [made("Print", [inputs[0]], outputs, CONVERSION_DOMAIN)];
      const to = attributes.get("to") ?? BigInt(elementTypeCode("float64"));
      const parse = { ...made("Parse", [inputs[0]], [first], CONVERSION_DOMAIN), attributes: new Map([["to", to]]) };
      return [parse, { ...node, inputs: inputs.with(0, first) }];
    }
    if (operator === "Unique" && isText && attributes.get("sorted") !== 0n) {
      const unique = { ...node, inputs: [first], outputs: outputs.with(0, third) };
      return [
        made("Rank", inputs, [first, second], CONVERSION_DOMAIN),
        unique,
        made("Gather", [second, third], outputs.slice(0, 1)),
      ];
    }
    if (operator === "StringConcat") {
      // Each operand is stretched to the other's shape.
      const stretched = [0, 1].flatMap((i) => [
        made("Shape", [inputs[1 - i]], [third + i]),
        made("Expand", [inputs[i], third + i], [[first, second][i]]),
      ]);
      return [...stretched, { ...node, inputs: [first, second] }];
    }
    const texts =
      attributes.get("classes_strings") ?? (operator === "CategoryMapper" ? attributes.get("cats_strings") : undefined);
    if (node.domain !== ML_DOMAIN || texts === undefined || !isList(texts)) return [node];
    // These two map either way, by the type of their input.
    const numbers = attributes.get("cats_int64s") ?? texts.map((_, i) => BigInt(i));
    const [from, to, fallback] = isText
      ? ["keys_strings", "values_int64s", "default_int64"]
      : ["values_strings", "keys_int64s", "default_string"];
    const encoding = new Map<string, Attribute>([
      [from, texts],
      [to, numbers],
      [fallback, attributes.get(fallback) ?? null],
    ]);
    return [{ ...node, operator: "LabelEncoder", attributes: encoding }];
  }

  private node(node: SourceNode): SourceNode {
    const { operator, inputs, outputs } = node;
    const { texts } = this;
    const attributes = new Map(node.attributes);
    for (const [name, attribute] of node.attributes) {
      const integers = LISTS.get(name);
      if (integers !== undefined) attributes.delete(name);
      if (integers !== undefined && isFilled(attribute)) attributes.set(integers, this.numbered(attribute));
      else if (isGraph(attribute)) attributes.set(name, this.graph(attribute, inputs));
      else if (isStringTensor(name, attribute)) attributes.set(name, this.tensor(attribute));
    }
    if (operator === "LabelEncoder" && makesStrings(node))
      attributes.set("default_int64", this.numbered(attributes.get("default_string") ?? "_Unused"));
    if (operator === "SequenceEmpty" && makesStrings(node)) attributes.set("dtype", BigInt(elementTypeCode("int64")));

    const rewritten = { ...node, attributes };
    const [body] = nestedGraphs(rewritten);
    const takesText = inputs.some((name) => texts.has(name));
    if (body) {
      const results = body.outputs.slice(operator === "Loop" ? 1 : 0);
      for (const [i, name] of outputs.entries()) if (texts.has(results[i]?.name)) texts.add(name);
    } else if (takesText && CARRIERS.has(operator))
      for (const name of operator === "Split" ? outputs : [outputs[0]]) texts.add(name);
    else if (takesText && !EDITORS.has(operator) && !READERS.has(operator))
      throw new TensorkilnError("dtype", "it cannot take strings");
    else if (!takesText && (EDITORS.has(operator) || operator === "RegexFullMatch"))
      throw new TensorkilnError("dtype", "it takes only strings");
    else if (operator === "Rank") texts.add(outputs[1]);
    else if (EDITORS.has(operator) || operator === "Print" || makesStrings(node)) texts.add(outputs[0]);
    texts.delete("");
    return rewritten;
  }

  private numbered(strings: Attribute): Attribute {
    if (isList(strings)) return strings.map((each) => this.numbered(each));
    if (typeof strings === "string") return BigInt(this.table.numberOf(strings));
    throw new TensorkilnError("model", "an attribute that should hold strings holds something else");
  }

  private tensor([, dims, strings]: readonly Attribute[]): Attribute {
    const shape = isList(dims) ? dims.map(Number) : [-1];
    if (isList(strings) && shape.every((size) => size >= 0) && strings.length === countOf(shape))
      return this.table.encode(shape, strings.map(String));
    throw new TensorkilnError("model", "a tensor of strings does not fit its shape");
  }
}
