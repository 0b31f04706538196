/**
 * Computing only some positions along one axis of a value. Most primitives keep the positions of most axes apart: row i of a
 * product needs only row i of its left operand. So a *selection* of the result is the same primitive on selected operands.
 */

import type { Builder } from "../graph/builder.ts";
import type { Node, Value } from "../graph/graph.ts";
import { mapSizes, type Op, type PlainKind } from "../graph/primitives.ts";
import type { Replay } from "../graph/replay.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

/** For each operand, the axis to select on, or undefined if the operand is needed whole. */
export type OperandAxes = readonly (number | undefined)[];

/** Undefined if the node mixes the positions of that axis of its result. Indexing is left whole, since it checks every index. */
export function operandAxes({ op, inputs, outputs }: Node, axis: number): OperandAxes | undefined {
  const onlyIf = (isApart: boolean): OperandAxes | undefined => (isApart ? inputs.map(() => axis) : undefined);
  const found = (position: number): number | undefined => (position < 0 ? undefined : position);
  switch (op.kind) {
    case "unary":
    case "binary":
    case "compare":
    case "select":
    case "cast":
    case "bitcast":
    case "cube":
      return onlyIf(true);
    case "broadcast":
      return [inputs[0].shape[axis] === 1 ? undefined : axis];
    case "transpose":
      return [op.axes[axis]];
    case "reshape": {
      const { shape } = inputs[0];
      const before = sz.product(op.shape.slice(0, axis));
      const kept = shape.findIndex(
        (size, i) => sz.same(size, op.shape[axis]) && sz.same(sz.product(shape.slice(0, i)), before),
      );
      return kept < 0 ? undefined : [kept];
    }
    case "slice":
      return onlyIf(op.starts[axis] === 0 && op.steps[axis] === 1 && sz.same(op.shape[axis], inputs[0].shape[axis]));
    case "window":
      return onlyIf(axis !== op.axis && axis < inputs[0].shape.length);
    case "pad":
      return onlyIf(sz.same(inputs[0].shape[axis], outputs[0].shape[axis]));
    case "concat":
    case "cumulate":
      return onlyIf(axis !== op.axis);
    case "reduce":
      return [[...inputs[0].shape.keys()].filter((each) => !op.axes.includes(each))[axis]];
    case "contract":
      return [found(op.left.indexOf(axis)), found(op.right.indexOf(axis))];
    default:
      return undefined;
  }
}

/** Writes the selections of some nodes, all at the same `length` positions, beside a copy of their graph. */
export class Selector {
  private readonly g: Builder;
  private readonly copies: Replay;
  private readonly length: Size;
  private readonly cut: (whole: Value, axis: number) => Value;
  private readonly selections: Map<Value, Value> = new Map();

  /** `cut` selects from the copy of an operand that has been computed whole. */
  constructor(g: Builder, copies: Replay, length: Size, cut: (whole: Value, axis: number) => Value) {
    this.g = g;
    this.copies = copies;
    this.length = length;
    this.cut = cut;
  }

  /** Operands come before their users. The node must have `operandAxes` for the axis. */
  add(node: Node, axis: number): Value {
    const { g, copies } = this;
    const axes = operandAxes(node, axis) as OperandAxes;
    const op = mapSizes(node.op, (size) => copies.size(size)) as Op<PlainKind>;
    const reshaped = op.kind === "broadcast" || op.kind === "reshape" || op.kind === "slice";
    const enclosing = g.source;
    g.source = node.source;
    const operands = node.inputs.map((input, i) =>
      axes[i] === undefined ? copies.value(input) : this.of(input, axes[i]),
    );
    const [selection] = g.emit(reshaped ? { ...op, shape: op.shape.with(axis, this.length) } : op, operands);
    g.source = enclosing;
    this.selections.set(node.outputs[0], selection);
    return selection;
  }

  of(value: Value, axis: number): Value {
    return this.selections.get(value) ?? this.cut(this.copies.value(value), axis);
  }
}
