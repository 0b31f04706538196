/** Typed access to a node's attributes, with errors for what is amiss. */

import { type ErrorCode, TensorkilnError } from "../error.ts";
import { type Constant, unsealed } from "../graph/constant.ts";
import { elementsOf, fromElements } from "../graph/data.ts";
import type { DType } from "../graph/dtype.ts";
import { type Attribute, isGraph, isList, isTensor, type SourceGraph, type SourceNode } from "../graph/source.ts";
import { codeOfSpelling, dtypeOf } from "./element-types.ts";

/** What `explain` and the explorer call a node. */
export const nameOfNode = ({ label, outputs }: SourceNode): string => label || (outputs.find(Boolean) ?? "");

export const describeNode = ({ operator, label, outputs }: SourceNode): string =>
  label === "" ? `${operator} node that makes "${outputs.find((name) => name !== "")}"` : `${operator} node "${label}"`;

export abstract class Attributes {
  readonly source: SourceNode;

  constructor(source: SourceNode) {
    this.source = source;
  }

  abstract attribute(name: string): Attribute | undefined;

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

  /** Numbers that an attribute holds as a list or as a tensor, or that `NAME_as_tensor` does. A large tensor is sealed. */
  tensor(name: string): Constant | undefined {
    const attribute = this.attribute(`${name}_as_tensor`) ?? this.attribute(name);
    if (attribute === undefined || isTensor(attribute)) return attribute;
    const isWhole = isList(attribute) && typeof attribute[0] === "bigint";
    const items = (this.list(name, isWhole ? "bigint" : "number") ?? this.missing(name)) as readonly number[];
    return fromElements(isWhole ? "int64" : "float32", [items.length], items);
  }

  /** The elements of `tensor`, or none. */
  elements(name: string): Float64Array {
    const data = this.tensor(name);
    return Float64Array.from<number | bigint>(data ? elementsOf(unsealed(data)) : [], Number);
  }

  dtype(name: string, fallback?: DType): DType {
    // The first operator set spelt a type out.
    const spelt = this.attribute(name);
    const code =
      typeof spelt === "string" ? codeOfSpelling(spelt) : this.int(name, fallback === undefined ? undefined : 0);
    return code === 0 && fallback !== undefined ? fallback : dtypeOf(code);
  }

  graph(name: string): SourceGraph {
    const attribute = this.attribute(name) ?? this.missing(name);
    return isGraph(attribute) ? attribute : this.fail(`the attribute ${name} is no graph`);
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
