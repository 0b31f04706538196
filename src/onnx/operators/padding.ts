/** Finds out, while compiling, that a batch has no padding. */

import type { Builder } from "../../graph/builder.ts";
import { equal } from "../../graph/condition.ts";
import { isKind, uniformValue, type Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";

/** Whether every sequence is `total` long, under guards. Exporters get `lengths` by summing the rows of an input mask. */
export function isUnpadded(g: Builder, lengths: Value, total: Size): boolean {
  const length = commonSize(g, lengths);
  return length !== undefined && g.facts.decide(equal(length, total)) === true;
}

/** The size that all of a value's elements equal, given that the masks which it sums are all ones. */
function commonSize(g: Builder, value: Value): Size | undefined {
  const { node, dtype } = value;
  if (dtype !== "int32" && dtype !== "int64") return undefined;
  if (node === undefined) return g.facts.isAllOnes(value) ? 1 : undefined;

  const operand = (): Size | undefined => commonSize(g, node.inputs[0]);
  if (isKind(node, "cast") || isKind(node, "reshape") || isKind(node, "broadcast")) return operand();
  if (isKind(node, "reduce") && node.op.fn === "add") {
    const term = operand();
    return term === undefined
      ? undefined
      : sz.product([term, ...node.op.axes.map((axis) => node.inputs[0].shape[axis])]);
  }
  if (!isKind(node, "binary") || (node.op.fn !== "add" && node.op.fn !== "sub")) return undefined;
  const literal = Number(uniformValue(node.inputs[1]));
  const left = Number.isSafeInteger(literal) ? operand() : undefined;
  return left === undefined ? undefined : sz.add(left, node.op.fn === "add" ? literal : -literal);
}
