/**
 * Attention of one query, as in decoding. There are few heads to share among threads, so the keys are cut into
 * chunks, and a second kernel joins the chunks' sums. kernel/tiling.ts says what the first leaves for it.
 */

import type { Node } from "../graph/graph.ts";
import type { Combiner, Comparison } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { binary, constant, unary } from "../kernel/expressions.ts";
import {
  type AttentionKernel,
  type Axis,
  axis,
  dependsOn,
  type Expr,
  indicesUnder,
  type MapKernel,
} from "../kernel/kernel.ts";
import { findSplits, reindex, simplifyLoops } from "../kernel/loops.ts";
import { strideAlong } from "../kernel/strides.ts";
import { CHUNK_TRAILER, type ChunkTiling } from "../kernel/tiling.ts";
import type { Attention } from "./attention.ts";
import { layoutIndices, linearize, ROLES, Variables } from "./indexing.ts";
import { withNarrowComparisons } from "./narrow-comparisons.ts";
import type { PlanBuffer } from "./plan.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Processor } from "./tuning.ts";

/** Long enough to hide the cost of a task and of joining it, and short enough for a plain sum. */
const CHUNK_KEYS = 256;
/** A thread for each. Short chunks make enough workgroups to fill a GPU. */
const GPU_CHUNK_KEYS = 64;
/** The most heads in a tile, and the most vectors. Eight sums hide the latency of a multiply-add. */
const MAX_TILE_SIDE = 8;

/** Other sizes and layouts stay two contractions, whose scores for one query are small anyway. */
export function suitsChunks({ matching, weighted, sizes }: Attention, lanes: number): boolean {
  const fillsVectors = (size: Size): boolean => typeof size === "number" && size > 0 && size % lanes === 0;
  return (
    sizes.queries === 1 &&
    sz.provesNonNegative(sz.sub(sizes.keys, 2)) &&
    [sizes.head, sizes.columns].every(fillsVectors) &&
    isContiguous(matching, matching.op.rank) &&
    isContiguous(weighted, weighted.op.rank - 1)
  );
}

/** Whether a product's right operand, along the axis with this label, walks the last axis of what it is a layout of. */
function isContiguous({ op, inputs }: Node<"contract">, label: number): boolean {
  let source = inputs[1];
  let { indices } = new Variables().over(source.shape, "i");
  const name = sz.nameOf(indices[op.right.indexOf(label)]) as string;
  for (; source.node && ROLES[source.node.op.kind] === "layout"; source = source.node.inputs[0]) {
    indices = layoutIndices(source.node, indices);
  }
  return strideAlong(indices.at(-1) ?? 0, name) === 1;
}

/** A GPU has no `processor`. */
export function launchChunks(s: Scheduler, whole: AttentionKernel, processor?: Processor): void {
  // Where `head / 3` chooses the keys, three heads become an axis of their own.
  const cached = indicesUnder([whole.product.operands[1], whole.store.value]);
  const kernel = findSplits(cached, whole.axes.slice(0, -1)).splits.reduce(reindex, withNarrowComparisons(whole));
  const { axes, keys, store } = kernel;
  const [batch, columns] = [axes.slice(0, -1), axes[axes.length - 1]];

  const tiling = chooseTiling(kernel, processor);
  const chunks = sz.ceilDiv(keys.extent, tiling.chunkKeys);
  const shape = [...batch.map(({ extent }) => extent), chunks, sz.add(columns.extent, CHUNK_TRAILER.length)];
  const buffer = s.allocate("float32", sz.product(shape), (store.buffer as PlanBuffer).storage.kind === "derived");
  const offsetOf = (chunk: Size, column: Size): Size =>
    linearize([...batch.map(({ index }) => index), chunk, column], shape);
  s.submit({ ...kernel, store: { buffer, offset: offsetOf(0, columns.index), value: store.value }, tiling });

  const partial = ({ index }: Axis, column: Size): Expr => ({
    kind: "load",
    dtype: "float32",
    operands: [],
    buffer,
    offset: offsetOf(index, column),
  });
  s.submit(simplifyLoops(joining(kernel, chunks, partial)));
}

const greatestDivisor = (count: number, most: number): number =>
  count % most === 0 ? most : greatestDivisor(count, most - 1);

function chooseTiling({ axes, product, store }: AttentionKernel, processor: Processor | undefined): ChunkTiling {
  const isShared = ({ name, extent }: Axis): boolean =>
    typeof extent === "number" && ![product.operands[1], store.value].some((operand) => dependsOn(operand, name));
  const heads = axes.slice(0, -1).findLast(isShared);
  const height = greatestDivisor((heads?.extent ?? 1) as number, MAX_TILE_SIDE);
  if (!processor) return { kind: "chunks", chunkKeys: GPU_CHUNK_KEYS, heads: heads?.name, height, vectors: 1 };
  const { lanes, registers, tuning } = processor;
  // A quarter of the registers are for operands.
  const sums = tuning.tileRows === undefined ? (3 * registers) / 4 : MAX_TILE_SIDE;
  const most = Math.min(Math.floor(sums / height), MAX_TILE_SIDE);
  const vectors = greatestDivisor((axes[axes.length - 1].extent as number) / lanes, most);
  return { kind: "chunks", chunkKeys: CHUNK_KEYS, heads: heads?.name, height, vectors };
}

const float = (value: number): Expr => constant(value, "float32");

/** 0 where a comparison fails, and otherwise `x`. */
const onlyIf = (fn: Comparison, left: Expr, right: Expr, x: Expr): Expr => ({
  kind: "select",
  dtype: "float32",
  operands: [{ kind: "compare", fn, dtype: "bool", operands: [left, right] }, x, float(0)],
});

/** Brings every chunk's sums to the greatest of their peaks, adds them up, and divides. lower/softmax.ts explains the guards. */
function joining(kernel: AttentionKernel, chunks: Size, partial: (chunk: Axis, column: Size) => Expr): MapKernel {
  const { axes, store, guard } = kernel;
  const { index, extent } = axes[axes.length - 1];
  const overChunks = (name: string, fn: Combiner, term: (chunk: Axis) => Expr): Expr => {
    const chunk = axis(name, chunks);
    return { kind: "reduce", fn, axes: [chunk], dtype: "float32", operands: [term(chunk)] };
  };
  const peakOf = (chunk: Axis): Expr => partial(chunk, sz.add(extent, CHUNK_TRAILER.peak));
  const peak = overChunks("peak$", "max", peakOf);
  const rescaled = (chunk: Axis, column: Size): Expr => {
    const factor = unary("exp", binary("sub", peakOf(chunk), peak));
    return binary("mul", partial(chunk, column), guard === "all" ? onlyIf("equal", factor, factor, factor) : factor);
  };
  const total = overChunks("total$", "add", (chunk) => rescaled(chunk, sz.add(extent, CHUNK_TRAILER.total)));
  const inverse = binary("div", float(1), total);
  const scale = guard === "none" ? inverse : onlyIf(guard === "all" ? "less" : "notEqual", float(0), total, inverse);
  const value = binary(
    "mul",
    overChunks("sum$", "add", (chunk) => rescaled(chunk, index)),
    scale,
  );
  return { kind: "map", axes, store: { ...store, value } };
}
