/** One ONNX node as its operator sees it: typed access to inputs and attributes, with errors for what is amiss. */

import { type ErrorCode, TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { elementsOf } from "../graph/data.ts";
import { type DType, isInteger } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import { type Attribute, isGraph, isList, type SourceGraph, type SourceNode } from "../graph/source.ts";
import { requireDomain } from "../ops/checks.ts";
import { dtypeOf } from "./element-types.ts";
import type { Folder } from "./fold.ts";
import { asValue, isValue, type OnnxValue, type Sequence, type Typed, typed } from "./value.ts";

/** Writes a node into the graph, and gives its outputs. It may leave out the last ones if the node does not want them. */
export type Operator = (node: OnnxNode) => OnnxValue | readonly OnnxValue[];

export type OperatorTable = Readonly<Record<string, Operator>>;

/** What the nodes of one model share. */
export interface Expansion {
  readonly g: Builder;
  readonly folder: Folder;
  /** The widths of integers that the model stores in less than a byte. */
  readonly packedBits: Map<Value, number>;
  /** See `run-keys.ts`. */
  readonly runKeys: Value | undefined;
  /** The trip numbers of the loops that are open, so that each trip draws other random numbers. */
  readonly trips: Value[];
  /** How many random operators have been expanded. */
  draws: number;
  /** How many nodes have been expanded. A loop's body may be expanded several times, and a graph passed to a function too. */
  nodes: number;
}

/** What a node can reach of the graph that it is in. */
export interface Surroundings {
  readonly expansion: Expansion;
  attribute(node: SourceNode, name: string): Attribute | undefined;
  run(graph: SourceGraph, args: readonly Typed[]): Typed[];
}

/** What `explain` and the explorer call a node. */
export const nameOfNode = ({ label, outputs }: SourceNode): string => label || (outputs.find(Boolean) ?? "");

export const describeNode = ({ operator, label, outputs }: SourceNode): string =>
  label === "" ? `${operator} node that makes "${outputs.find((name) => name !== "")}"` : `${operator} node "${label}"`;

export class OnnxNode {
  readonly g: Builder;
  readonly folder: Folder;
  readonly source: SourceNode;
  readonly operands: readonly OnnxValue[];
  /** The types that the model gives the operands: see `precision.ts`. */
  readonly statedTypes: readonly (DType | undefined)[];
  /** The same for the results of the nested graph that was expanded last. */
  bodyTypes: readonly (DType | undefined)[] = [];
  readonly surroundings: Surroundings;

  constructor(
    source: SourceNode,
    operands: readonly OnnxValue[],
    statedTypes: readonly (DType | undefined)[],
    surroundings: Surroundings,
  ) {
    this.g = surroundings.expansion.g;
    this.folder = surroundings.expansion.folder;
    this.source = source;
    this.operands = operands;
    this.statedTypes = statedTypes;
    this.surroundings = surroundings;
  }

  get version(): number {
    return this.source.version;
  }

  /**
   * The node's name, for errors that arise during a run. `expand.ts` puts it in front of those that arise while
   * expanding.
   */
  get name(): string {
    return describeNode(this.source);
  }

  fail(problem: string, code: ErrorCode = "model"): never {
    throw new TensorkilnError(code, problem);
  }

  wants(output: number): boolean {
    return (this.source.outputs[output] ?? "") !== "";
  }

  /** `ranks` are those that the operator allows. */
  input(position: number, ...ranks: number[]): Value {
    const value = asValue(this.operands[position], `input ${position}`);
    if (ranks.length === 0 || ranks.includes(value.shape.length)) return value;
    return this.fail(`input ${position} is ${formatType(value)}, and must have ${ranks.join(" or ")} axes`, "shape");
  }

  optional(position: number, ...ranks: number[]): Value | undefined {
    return this.operands[position] === undefined ? undefined : this.input(position, ...ranks);
  }

  statedType(position: number): DType {
    const { dtype } = this.input(position);
    return this.statedTypes[position] ?? dtype;
  }

  /** An input of at least this rank. */
  batched(position: number, least: number): Value {
    const value = this.input(position);
    if (value.shape.length >= least) return value;
    return this.fail(`input ${position} is ${formatType(value)}, and must have at least ${least} axes`, "shape");
  }

  /** The inputs from a position on. */
  inputs(from = 0): Value[] {
    return Array.from({ length: Math.max(this.operands.length - from, from === 0 ? 1 : 0) }, (_, i) =>
      this.input(from + i),
    );
  }

  /** An input of one element, with no axes. */
  scalar(position: number): Value {
    return this.g.reshape(this.input(position), []);
  }

  sequence(position: number): Sequence {
    const operand = this.operands[position];
    return operand === undefined || isValue(operand) ? this.fail(`input ${position} is no sequence`) : operand;
  }

  /** The elements of an input that gives sizes. They stay symbolic. */
  sizes(position: number): Size[] {
    const value = this.input(position);
    if (!isInteger(value.dtype)) this.fail(`input ${position} is ${formatType(value)}, not integers`, "dtype");
    return this.folder.sizes(value);
  }

  size(position: number): Size {
    return this.folder.sizes(this.scalar(position))[0];
  }

  /** The elements of an input that must be known to compile, such as axes. Other contents compile again. */
  numbers(position: number): number[] {
    const data = this.folder.pinned(this.input(position));
    if (data !== undefined) return Array.from<number | bigint, number>(elementsOf(data), Number);
    return this.fail(`input ${position} is needed to compile, and depends on data`, "unsupported");
  }

  number(position: number): number {
    const numbers = this.numbers(position);
    return numbers.length === 1
      ? numbers[0]
      : this.fail(`input ${position} must have one element, not ${numbers.length}`, "shape");
  }

  /** Integers that were an attribute in older operator sets, and are an input in newer ones. */
  movedInts(name: string, position: number): number[] | undefined {
    return this.optional(position) === undefined ? this.ints(name) : this.numbers(position);
  }

  attribute(name: string): Attribute | undefined {
    return this.surroundings.attribute(this.source, name);
  }

  has(name: string): boolean {
    return this.attribute(name) !== undefined;
  }

  /** With no default, an attribute is required. */
  int(name: string, fallback?: number): number {
    return Number(this.typed(name, "bigint") ?? fallback ?? this.missing(name));
  }

  positive(name: string, fallback?: number): number {
    const value = this.int(name, fallback);
    return value > 0 ? value : this.fail(`the attribute ${name} is ${value}, and must be positive`);
  }

  flag(name: string, fallback = false): boolean {
    return this.int(name, Number(fallback)) !== 0;
  }

  /** A default is rounded to float32, as it would be if the file spelt it out. */
  float(name: string, fallback?: number): number {
    return Math.fround(Number(this.typed(name, "number") ?? fallback ?? this.missing(name)));
  }

  string(name: string, fallback?: string): string {
    return String(this.typed(name, "string") ?? fallback ?? this.missing(name));
  }

  /** The first choice is the default. */
  choice<Choice extends string>(name: string, ...choices: Choice[]): Choice {
    const given = this.string(name, choices[0]);
    const choice = choices.find((candidate) => candidate === given);
    return choice ?? this.fail(`the attribute ${name} is "${given}", not one of ${choices.join(", ")}`, "unsupported");
  }

  ints(name: string): number[] | undefined {
    return this.list(name, "bigint")?.map(Number);
  }

  floats(name: string): number[] | undefined {
    return this.list(name, "number")?.map(Number);
  }

  strings(name: string): string[] | undefined {
    return this.list(name, "string")?.map(String);
  }

  dtype(name: string, fallback?: DType): DType {
    const code = this.int(name, fallback === undefined ? undefined : 0);
    return code === 0 && fallback !== undefined ? fallback : dtypeOf(code);
  }

  graph(name: string): SourceGraph {
    const attribute = this.attribute(name) ?? this.missing(name);
    return isGraph(attribute) ? attribute : this.fail(`the attribute ${name} is no graph`);
  }

  /** Expands a nested graph here, where it sees the names around the node. Its last arguments stand for the node's last inputs. */
  run(graph: SourceGraph, args: readonly OnnxValue[]): OnnxValue[] {
    const given = args.map((arg, i) => typed(arg, graph.inputs[i]?.dtype ?? this.statedTypes.at(i - args.length)));
    const results = this.surroundings.run(graph, given);
    this.bodyTypes = results.map(({ stated }) => stated);
    return results.map(({ operand }) => operand);
  }

  /** The attribute `axis`, as an axis of a tensor of this rank. */
  axis(rank: number, fallback?: number): number {
    return this.axes([this.int("axis", fallback)], rank)[0];
  }

  /** Negative axes count from the end. */
  axes(axes: readonly number[], rank: number): number[] {
    const stray = axes.find((axis) => !Number.isInteger(axis) || axis < -rank || axis >= rank);
    if (stray !== undefined) this.fail(`there is no axis ${stray} among ${rank}`, "shape");
    const counted = axes.map((axis) => (axis < 0 ? axis + rank : axis));
    return new Set(counted).size === axes.length ? counted : this.fail(`[${axes.join(", ")}] repeats an axis`, "shape");
  }

  /** Fails if the node has any of these inputs, or sets any of these flags. */
  refuse(positions: readonly number[], flags: readonly string[]): void {
    const position = positions.find((candidate) => this.operands[candidate] !== undefined);
    if (position !== undefined) this.fail(`its input ${position} is not supported`, "unsupported");
    const flag = flags.find((name) => this.flag(name));
    if (flag !== undefined) this.fail(`the attribute ${flag} is not supported`, "unsupported");
  }

  missing(name: string): never {
    return this.fail(`the attribute ${name} is missing`);
  }

  private typed(name: string, type: AttributeType): Attribute | undefined {
    const attribute = this.attribute(name);
    if (attribute === undefined || typeof attribute === type) return attribute;
    return this.fail(`the attribute ${name} is no ${TYPE_NAMES[type]}`);
  }

  private list(name: string, type: AttributeType): readonly Attribute[] | undefined {
    const attribute = this.attribute(name);
    if (attribute === undefined) return undefined;
    if (isList(attribute) && attribute.every((item) => typeof item === type)) return attribute;
    return this.fail(`the attribute ${name} is no list of ${TYPE_NAMES[type]}s`);
  }
}

const TYPE_NAMES = { bigint: "integer", number: "float", string: "string" } as const;
type AttributeType = keyof typeof TYPE_NAMES;

/** An operator whose first input must be a float. */
export const onFloats =
  (operator: Operator): Operator =>
  (node) => {
    requireDomain("it", node.input(0), "float");
    return operator(node);
  };

/** Builds a family of operators from a table of what differs between them. */
export const family = <Entry>(
  entries: Readonly<Record<string, Entry>>,
  operator: (entry: Entry) => Operator,
): OperatorTable => Object.fromEntries(Object.entries(entries).map(([name, entry]) => [name, operator(entry)]));
