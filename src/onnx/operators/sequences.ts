/** The operators on sequences and optionals. */

import { failedIndexCheck } from "../../error.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";
import { append, concatenate, isListed, itemAt, lengthOf } from "../sequence.ts";
import { asValue, isValue, type Listed, type Sequence } from "../value.ts";

/** A longer sequence stays one tensor, or a few bytes of a model could ask for a node for each of a billion items. */
const MAX_LISTED_ITEMS = 1024;

function listed(n: OnnxNode, position: number): Listed {
  const sequence = n.sequence(position);
  return isListed(sequence) ? sequence : n.cannotForesee("the length of its sequence is not known in advance");
}

/** A position among `count`, from an input that is needed to compile. */
function positionIn(n: OnnxNode, input: number, length: number, count: number): number {
  const position = n.number(input);
  if (position < -length || position >= count) throw failedIndexCheck({ operation: n.name }, position, length);
  return position < 0 ? position + length : position;
}

function splitToSequence(n: OnnxNode): Sequence {
  const [{ g }, x, split] = [n, n.input(0), n.optional(1, 0, 1)];
  const axis = n.axis(x.shape.length, 0);
  const total = x.shape[axis];
  const squeezes = split === undefined && !n.flag("keepdims", true);
  const list = (sizes: readonly sz.Size[]): Listed => ({
    dtype: x.dtype,
    items: ops.split(g, x, sizes, axis).map((item) => (squeezes ? ops.squeeze(g, item, axis) : item)),
  });
  if (split?.shape.length === 1) {
    // The list of sizes may be as long as a sentence. Reading its elements would fix that length, and compile for each.
    if (typeof split.shape[0] === "number") return list(n.sizes(1));
    const lengths = g.cast(split, "int32");
    const shape = x.shape.with(axis, g.extent(ops.sum(g, lengths, 0)));
    g.conform(x, shape, () => "the sizes do not add up to the axis");
    return { joined: x, axis, lengths };
  }
  const each = split === undefined ? 1 : n.size(1);
  if (each === 0) n.fail("it cannot split into parts of size 0", "argument");
  const count = sz.ceilDiv(total, each);
  if (typeof count === "number" && count <= MAX_LISTED_ITEMS) {
    return list(Array.from({ length: count }, (_, i) => (i < count - 1 ? each : sz.sub(total, sz.mul(each, i)))));
  }
  if (each === 1) return { joined: squeezes ? x : ops.unsqueeze(g, x, axis + 1), axis, lengths: undefined };
  const remaining = ops.sub(g, g.size(total, "int32"), ops.mul(g, g.iota("int32", count), g.size(each, "int32")));
  return { joined: x, axis, lengths: ops.minimum(g, remaining, g.size(each, "int32")) };
}

function sequenceMap(n: OnnxNode): Listed[] {
  const [body, { dtype, items }] = [n.graph("body"), listed(n, 0)];
  const rows = items.map((_, i) => {
    const args = n.operands.map((operand, position) => (isValue(operand) ? operand : listed(n, position).items[i]));
    return n.run(body, args).map((result) => ops.widen(n.g, asValue(result, "a result of the body")));
  });
  return body.outputs.map((output, i) => ({
    dtype: rows[0]?.[i].dtype ?? output.dtype ?? dtype,
    items: rows.map((row) => row[i]),
  }));
}

export const SEQUENCES: OperatorTable = {
  ConcatFromSequence: (n) => concatenate(n.g, n.sequence(0), n.int("axis"), n.flag("new_axis")),
  SequenceAt: (n): Value => {
    const sequence = n.sequence(0);
    const position = isListed(sequence) ? n.folder.known(n.scalar(1))[0] : undefined;
    if (!isListed(sequence) || position === undefined || n.g.facts.hint(position) === undefined) {
      return itemAt(n.g, sequence, n.scalar(1), n.name);
    }
    return sequence.items[positionIn(n, 1, sequence.items.length, sequence.items.length)];
  },
  SequenceConstruct: (n) => ({ dtype: n.input(0).dtype, items: n.inputs() }),
  SequenceEmpty: (n) => ({ dtype: n.dtype("dtype", "float32"), items: [] }),
  SequenceErase: (n) => {
    const { dtype, items } = listed(n, 0);
    if (items.length === 0) n.fail("the sequence is empty", "index");
    return { dtype, items: items.toSpliced(n.optional(1) ? positionIn(n, 1, items.length, items.length) : -1, 1) };
  },
  SequenceInsert: (n) => {
    const [sequence, item] = [n.sequence(0), n.input(1)];
    if (!isListed(sequence) && n.optional(2) === undefined) return append(n.g, sequence, [item]);
    const { items } = listed(n, 0);
    const position = n.optional(2) ? positionIn(n, 2, items.length, items.length + 1) : items.length;
    return { dtype: item.dtype, items: items.toSpliced(position, 0, item) };
  },
  SequenceLength: (n) => n.g.size(lengthOf(n.sequence(0)), "int64"),
  SequenceMap: sequenceMap,
  SplitToSequence: splitToSequence,

  Optional: (n) => [n.operands[0]],
  OptionalGetElement: (n) => n.operands[0] ?? n.fail("the optional is empty", "argument"),
  OptionalHasElement: (n) => n.g.full("bool", [], Number(n.operands[0] !== undefined)),
};
