/** Sequences of tensors inside a graph. They leave no trace in it but the tensors that hold their items. */

import { Unforeseen } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { equal } from "../graph/condition.ts";
import { formatType, type TensorType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import type { Joined, Listed, Sequence } from "./value.ts";

export const isListed = (sequence: Sequence): sequence is Listed => "items" in sequence;

export function lengthOf(sequence: Sequence): Size {
  if (isListed(sequence)) return sequence.items.length;
  return sequence.lengths?.shape[0] ?? sequence.joined.shape[sequence.axis];
}

/**
 * An empty sequence that can take the items of `model`, and any like them. They may differ in size on one axis, and
 * `varies` says which sizes will be different next time.
 */
export function emptyLike(g: Builder, model: Sequence, varies: (size: Size) => boolean): Joined {
  const empty = ({ dtype, shape }: TensorType, axis: number, ragged: boolean): Joined => ({
    joined: g.full(dtype, shape.with(axis, 0), 0),
    axis,
    lengths: ragged ? g.full("int32", [0], 0) : undefined,
  });
  const refuse = (): never => {
    throw new Unforeseen(
      "unsupported",
      "the items of a sequence that a run indexes or grows may differ on one axis only",
    );
  };
  if (!isListed(model)) {
    const { joined, axis, lengths } = model;
    return joined.shape.toSpliced(axis, 1).some(varies) ? refuse() : empty(joined, axis, lengths !== undefined);
  }
  const [first] = model.items;
  if (first === undefined) throw new Unforeseen("index", "the sequence is empty");
  if (model.items.some(({ shape }) => shape.length !== first.shape.length)) refuse();
  const ragged = [...first.shape.keys()].filter((axis) =>
    model.items.some(({ shape }) => varies(shape[axis]) || !g.facts.decide(equal(shape[axis], first.shape[axis]))),
  );
  if (ragged.length > 1) refuse();
  return ragged.length === 1
    ? empty(first, ragged[0], true)
    : empty({ ...first, shape: [0, ...first.shape] }, 0, false);
}

export function append(g: Builder, { joined, axis, lengths }: Joined, items: readonly Value[]): Joined {
  if (lengths === undefined) {
    return {
      joined: ops.concat(g, [joined, ...items.map((item) => ops.unsqueeze(g, item, axis))], axis),
      axis,
      lengths,
    };
  }
  const sizes = items.map(({ shape }) => g.reshape(g.size(shape[axis] ?? 0, "int32"), [1]));
  return { joined: ops.concat(g, [joined, ...items], axis), axis, lengths: ops.concat(g, [lengths, ...sizes], 0) };
}

/** The item at a position that only the run will tell. */
export function itemAt(g: Builder, sequence: Sequence, position: Value, operation: string): Value {
  const { joined, axis, lengths } = isListed(sequence)
    ? append(
        g,
        emptyLike(g, sequence, () => false),
        sequence.items,
      )
    : sequence;
  if (lengths === undefined) return ops.take(g, joined, axis, position, operation);
  const starts = ops.cumulate(g, "add", lengths, 0, { exclusive: true });
  const [start, length] = [starts, lengths].map((table) => g.extent(ops.take(g, table, 0, position, operation)));
  return ops.narrow(g, joined, axis, start, length);
}

/** Joins the items along one of their axes, or with `newAxis` along a new one. */
export function concatenate(g: Builder, sequence: Sequence, given: number, newAxis: boolean): Value {
  if (isListed(sequence)) return (newAxis ? ops.stack : ops.concat)(g, sequence.items, given);
  const { joined, axis, lengths } = sequence;
  const itemRank = joined.shape.length - Number(lengths === undefined);
  const along = ops.axisOf("concat", joined, given, itemRank + Number(newAxis));
  if (lengths !== undefined && !newAxis && along === axis) return joined;
  const stacked = ops.moveAxis(g, lengths === undefined ? joined : evenly(g, joined, axis, lengths), axis, along);
  return newAxis ? stacked : ops.flatten(g, stacked, along, along + 1);
}

/** Splits the joined axis into the items and their common size, which the run checks that they have. */
function evenly(g: Builder, joined: Value, axis: number, lengths: Value): Value {
  const [count, longest] = [lengths.shape[0], g.extent(ops.max(g, lengths, 0))];
  const message = (): string => `the items of a sequence, joined as ${formatType(joined)}, differ in size`;
  const checked = g.conform(joined, joined.shape.with(axis, sz.mul(count, longest)), message);
  return g.reshape(checked, joined.shape.toSpliced(axis, 1, count, longest));
}
