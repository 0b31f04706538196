/** The operators on sequences and optionals, for items of any number and shapes. */

import { failedIndexCheck } from "../../error.ts";
import { elementsOf, scalarData } from "../../graph/data.ts";
import type { HostNode, HostOperatorTable } from "./host-operator.ts";
import { bytesIn, HostList, joined, narrowed, picked, stacked } from "./values.ts";

/** The position that an input gives, among `count`, or else the last of those. */
function positionIn(n: HostNode, input: number, length: number, count: number): number {
  const position = n.number(input) ?? Math.max(count - 1, 0);
  if (position < -length || position >= count) throw failedIndexCheck({ operation: n.name }, position, length);
  return position < 0 ? position + length : position;
}

function splitToSequence(n: HostNode): HostList {
  const [x, split] = [n.input(0), n.operands[1] && n.input(1)];
  const axis = n.axis(x.shape.length, 0);
  const total = x.shape[axis];
  const each = split?.shape.length === 1 ? undefined : (n.number(1) ?? 1);
  if (each !== undefined && each < 1) n.fail(`it cannot split into parts of size ${each}`, "argument");
  n.run.afford(Math.ceil(total / (each ?? Infinity)) * bytesIn(scalarData("bool", 0)));
  const lengths = each
    ? Array.from({ length: Math.ceil(total / each) }, (_, i) => Math.min(each, total - i * each))
    : Array.from<number | bigint, number>(elementsOf(n.input(1)), Number);
  if (lengths.some((length) => length < 0) || lengths.reduce((sum, length) => sum + length, 0) !== total) {
    n.fail("the sizes do not add up to the axis", "shape");
  }
  if (!split && !n.flag("keepdims", true)) return new HostList(lengths.map((_, i) => picked(x, axis, i)));
  let end = 0;
  return new HostList(
    lengths.map((length) => {
      end += length;
      return narrowed(x, axis, end - length, length);
    }),
  );
}

export const HOST_SEQUENCES: HostOperatorTable = {
  ConcatFromSequence: (n) => {
    const items = n.sequence(0).items.map((item) => n.asTensor(item, "an item"));
    if (items.length === 0) n.fail("the sequence is empty", "index");
    n.run.afford(n.sequence(0).bytes);
    const rank = items[0].shape.length;
    return [n.flag("new_axis") ? stacked(items, n.axis(rank + 1)) : joined(items, n.axis(rank))];
  },
  SequenceAt: (n) => [n.sequence(0).at(positionIn(n, 1, n.sequence(0).length, n.sequence(0).length))],
  SequenceConstruct: (n) => [new HostList([...n.operands])],
  SequenceEmpty: () => [new HostList([])],
  SequenceErase: (n) => {
    const { items, length } = n.sequence(0);
    return [new HostList(items.toSpliced(positionIn(n, 1, length, length), 1))];
  },
  SequenceInsert: (n) => {
    const [list, item] = [n.sequence(0), n.input(1)];
    const position = positionIn(n, 2, list.length, list.length + 1);
    return [position === list.length ? list.appended(item) : new HostList(list.items.toSpliced(position, 0, item))];
  },
  SequenceLength: (n) => [scalarData("int64", n.sequence(0).length)],
  SplitToSequence: (n) => [splitToSequence(n)],

  Identity: (n) => [n.operands[0]],
  Optional: (n) => [n.operands[0]],
  OptionalGetElement: (n) => [n.operands[0] ?? n.fail("the optional is empty", "argument")],
  OptionalHasElement: (n) => [scalarData("bool", Number(n.operands[0] !== undefined))],
};
