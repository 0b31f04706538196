/** Operators that reshape, reorder, join and split. */

import { atLeast, equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";

/** In a `Reshape`, 0 copies the input's size, and -1 stands for what the others leave. */
function targetShape(n: OnnxNode, x: Value): Size[] {
  const is = (size: Size, flag: number): boolean => n.g.facts.decide(equal(size, flag)) === true;
  const given = n.version < 5 ? (n.ints("shape") ?? n.missing("shape")) : n.folder.known(n.input(1));
  const sizes = given.map((size, axis) => {
    if (size === undefined || (axis < x.shape.length && sz.same(size, x.shape[axis]))) return size;
    const isZero = !n.flag("allowzero") && n.g.facts.decide(equal(size, 0));
    // A size that only the run will tell is taken at its word, unless it is a 0 that would copy another size.
    if (isZero === undefined && axis < x.shape.length) {
      n.g.require(
        atLeast(size, sz.min(x.shape[axis], 1)),
        () => `its size ${axis} is 0, which copies that of the input`,
      );
    }
    if (!isZero) return is(size, -1) ? -1 : size;
    return x.shape[axis] ?? n.fail(`there is no axis ${axis} to copy the size of`, "shape");
  });
  return sizes.every((size) => size !== undefined) ? sizes : shapeFromData(n, x, sizes);
}

/** The same rules, applied by the run to the sizes that are not `known`. */
function shapeFromData(n: OnnxNode, x: Value, known: readonly (Size | undefined)[]): Size[] {
  const { g } = n;
  const entries = known.map((size, position) => {
    if (size !== undefined) return g.size(size, "int64");
    const entry = g.cast(n.folder.scalarAt({ value: n.input(1), position }), "int64");
    return n.flag("allowzero")
      ? entry
      : ops.where(g, ops.equal(g, entry, 0), g.size(x.shape[position] ?? 0, "int64"), entry);
  });
  const others = g.unary(
    "abs",
    entries.reduce((product, entry) => ops.mul(g, product, entry)),
  );
  const rest = ops.div(g, g.size(sz.product(x.shape), "int64"), others);
  return entries.map((entry, axis) => known[axis] ?? g.extent(ops.where(g, ops.equal(g, entry, -1), rest, entry)));
}

/** With no sizes given, the parts are equal but for a shorter last one. */
function splitSizes(n: OnnxNode, total: Size): Size[] {
  const count = n.source.outputs.length;
  const given = n.optional(1) ? (n.version < 2 ? n.numbers(1) : n.sizes(1)) : n.ints("split");
  if (given?.length)
    return given.length === count ? given : n.fail(`it has ${given.length} sizes and ${count} outputs`);
  const each = sz.ceilDiv(total, count);
  return Array.from({ length: count }, (_, i) => (i < count - 1 ? each : sz.sub(total, sz.mul(each, i))));
}

/** Splits axes, reorders them, and merges them again. */
const shuffle = ({ g }: OnnxNode, x: Value, split: Size[], order: number[], merged: Size[]): Value =>
  g.reshape(g.transpose(g.reshape(x, split), order), merged);

export const LAYOUT: OperatorTable = {
  Concat: (n) => {
    const axis = n.int("axis", n.version < 4 ? 1 : undefined);
    // PyTorch lets a vector with no elements stand for an empty tensor of any rank, and ONNX Runtime any empty part.
    const all = n.inputs();
    const parts = all.filter(({ shape }) => !sz.sameShape(shape, [0]) && shape.at(axis) !== 0);
    return ops.concat(n.g, parts.length > 0 ? parts : [all.find(({ shape }) => shape.length > 1) ?? all[0]], axis);
  },
  DepthToSpace: (n) => {
    const [x, block] = [n.input(0, 4), n.positive("blocksize")];
    const [batch, channels, height, width] = x.shape;
    const depth = sz.floorDiv(channels, block * block);
    const result = [batch, depth, sz.mul(height, block), sz.mul(width, block)];
    return n.choice("mode", "DCR", "CRD") === "DCR"
      ? shuffle(n, x, [batch, block, block, depth, height, width], [0, 3, 4, 1, 5, 2], result)
      : shuffle(n, x, [batch, depth, block, block, height, width], [0, 1, 4, 2, 5, 3], result);
  },
  Expand: (n) => ops.broadcastTo(n.g, n.input(0), ops.broadcastShapes(n.g, "expand", [n.input(0).shape, n.sizes(1)])),
  Flatten: (n) => {
    const x = n.input(0);
    const axis = n.int("axis", 1) === x.shape.length ? x.shape.length : n.axis(x.shape.length, 1);
    return n.g.reshape(x, [x.shape.slice(0, axis), x.shape.slice(axis)].map(sz.product));
  },
  Identity: (n) => [n.operands[0]],
  Reshape: (n) => ops.reshape(n.g, n.input(0), targetShape(n, n.input(0))),
  SpaceToDepth: (n) => {
    const [x, block] = [n.input(0, 4), n.positive("blocksize")];
    const [batch, channels] = x.shape;
    const [height, width] = x.shape.slice(2).map((size) => sz.floorDiv(size, block));
    const result = [batch, sz.mul(channels, block * block), height, width];
    return shuffle(n, x, [batch, channels, height, block, width, block], [0, 3, 5, 1, 2, 4], result);
  },
  Split: (n) => {
    const x = n.input(0);
    const axis = n.axis(x.shape.length, 0);
    return ops.split(n.g, x, splitSizes(n, x.shape[axis]), axis);
  },
  Squeeze: (n) => {
    const axes = n.movedInts("axes", 1);
    return ops.squeeze(n.g, n.input(0), axes?.length ? axes : undefined);
  },
  Tile: (n) => {
    const x = n.input(0);
    const repeats =
      n.version < 6
        ? x.shape.map((_, axis) => (axis === n.axes([n.number(2)], x.shape.length)[0] ? n.number(1) : 1))
        : n.sizes(1);
    if (repeats.length !== x.shape.length)
      n.fail(`it has ${repeats.length} repeats for ${x.shape.length} axes`, "shape");
    return ops.tile(n.g, x, repeats);
  },
  Transpose: (n) => ops.transpose(n.g, n.input(0), n.ints("perm")),
  Trilu: (n) => {
    const [{ g }, x] = [n, n.batched(0, 2)];
    const [rows, columns] = x.shape.slice(-2);
    const given = n.optional(1) ? g.cast(n.scalar(1), "int64") : g.size(0, "int64");
    const offset = ops.clip(g, given, g.size(sz.mul(rows, -1), "int64"), g.size(columns, "int64"));
    return ops.triangle(g, x, n.flag("upper", true) ? "upper" : "lower", g.cast(offset, "int32"));
  },
  Unsqueeze: (n) => ops.unsqueeze(n.g, n.input(0), n.movedInts("axes", 1) ?? n.missing("axes")),
};
