/** One ONNX node as an operator sees it that runs on the host, with the values of its inputs at hand. */

import { isSealed, type Weight } from "../../graph/constant.ts";
import { countOf, elementsOf, type TensorData } from "../../graph/data.ts";
import { type Attribute, isTensor, type SourceNode } from "../../graph/source.ts";
import type { Stages } from "../../stages.ts";
import { Attributes } from "../attributes.ts";
import { Pattern } from "./pattern.ts";
import type { StringTable } from "./string-table.ts";
import { HostList, type HostValue, isData } from "./values.ts";

/** One whose work grows with its input gives stages, so that a run can pause in it. */
export type HostOperator = (node: HostNode) => readonly HostValue[] | Stages<readonly HostValue[]>;

export type HostOperatorTable = Readonly<Record<string, HostOperator>>;

/** What a node can reach of the run that it is in. */
export interface HostRun {
  readonly strings: StringTable;
  /** Those that the model has used so far, by their text. */
  readonly patterns: Map<string, Pattern>;
  unseal(weight: Weight): TensorData;
  /** Fails if the run may not hold so much. */
  afford(bytes: number): void;
}

export class HostNode extends Attributes {
  readonly operands: readonly HostValue[];
  readonly run: HostRun;

  constructor(source: SourceNode, operands: readonly HostValue[], run: HostRun) {
    super(source);
    this.operands = operands;
    this.run = run;
  }

  attribute(name: string): Attribute | undefined {
    const attribute = this.source.attributes.get(name) ?? undefined;
    return attribute !== undefined && isTensor(attribute) && isSealed(attribute)
      ? this.run.unseal(attribute)
      : attribute;
  }

  asTensor(value: HostValue, what: string): TensorData {
    return isData(value) ? value : this.fail(`${what} is ${value === undefined ? "missing" : "no tensor"}`);
  }

  input(position: number): TensorData {
    return this.asTensor(this.operands[position], `input ${position}`);
  }

  /** The one element of a tensor. */
  numberIn(value: HostValue, what: string): number {
    const data = this.asTensor(value, what);
    return countOf(data.shape) === 1
      ? Number(elementsOf(data)[0])
      : this.fail(`${what} must have one element, not ${countOf(data.shape)}`, "shape");
  }

  /** Undefined if the input is left out. */
  number(position: number): number | undefined {
    return this.operands[position] && this.numberIn(this.operands[position], `input ${position}`);
  }

  texts(position: number): string[] {
    return this.run.strings.decode(this.input(position));
  }

  pattern(source: string): Pattern {
    const { patterns } = this.run;
    if (!patterns.has(source)) patterns.set(source, new Pattern(source));
    return patterns.get(source) as Pattern;
  }

  sequence(position: number): HostList {
    const operand = this.operands[position];
    return operand instanceof HostList ? operand : this.fail(`input ${position} is no sequence`);
  }
}
