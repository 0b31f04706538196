/** One ONNX node as its operator sees it: typed access to its inputs, with errors for what is amiss. */

import { Unforeseen } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { countOf, elementsOf } from "../graph/data.ts";
import { type DType, isInteger } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import type { Attribute, SourceGraph, SourceNode } from "../graph/source.ts";
import { requireDomain } from "../ops/checks.ts";
import { Attributes } from "./attributes.ts";
import type { Float8 } from "./element-types.ts";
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
  /** The formats of the constants that the model stores as 8-bit floats. */
  readonly float8s: Map<Value, Float8>;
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

export class OnnxNode extends Attributes {
  readonly g: Builder;
  readonly folder: Folder;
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
    super(source);
    this.g = surroundings.expansion.g;
    this.folder = surroundings.expansion.folder;
    this.operands = operands;
    this.statedTypes = statedTypes;
    this.surroundings = surroundings;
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
    return this.cannotForesee(`input ${position} is needed to compile, and depends on data`);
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

  /** `tensor` as a vector in the graph, unless it is absent or empty. */
  vector(name: string): Value | undefined {
    const data = this.tensor(name);
    const count = data ? countOf(data.shape) : 0;
    return data && count > 0 ? this.g.reshape(this.g.constant(data, name), [count]) : undefined;
  }

  /** Expands a nested graph here, where it sees the names around the node. Its last arguments stand for the node's last inputs. */
  run(graph: SourceGraph, args: readonly OnnxValue[]): OnnxValue[] {
    const given = args.map((arg, i) => typed(arg, graph.inputs[i]?.dtype ?? this.statedTypes.at(i - args.length)));
    const results = this.surroundings.run(graph, given);
    this.bodyTypes = results.map(({ stated }) => stated);
    return results.map(({ operand }) => operand);
  }

  /** Fails if the node has any of these inputs, or sets any of these flags. */
  refuse(positions: readonly number[], flags: readonly string[]): void {
    const position = positions.find((candidate) => this.operands[candidate] !== undefined);
    if (position !== undefined) this.fail(`its input ${position} is not supported`, "unsupported");
    const flag = flags.find((name) => this.flag(name));
    if (flag !== undefined) this.fail(`the attribute ${flag} is not supported`, "unsupported");
  }

  /** The model may be valid, but this node can be compiled only once its operands are known. */
  cannotForesee(problem: string): never {
    throw new Unforeseen("unsupported", problem);
  }
}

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
