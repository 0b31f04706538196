/** Attention of many queries on a CPU, by strips. kernel/tiling.ts has the picture and the words. */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type AttentionKernel, dependsOn, type Expr, freeIn } from "../kernel/kernel.ts";
import type { StripTiling } from "../kernel/tiling.ts";
import type { Attention } from "./attention.ts";
import { withNarrowComparisons } from "./narrow-comparisons.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Processor } from "./tuning.ts";

/** With fewer queries most lanes would be idle, and the scores are no larger than a few columns of the keys. */
const MIN_QUERIES = 4;
const STRIP_VECTORS = 2;
/** More would save little traffic, and leave few tasks to share. */
const MAX_STRIPS = 4;
/** A multiple of every tile's height and every vector's width, whose scores take a small part of the first-level cache. */
const BLOCK_KEYS = 96;
/** A sum over this many blocks stays within a few ulps. */
const SEGMENT_BLOCKS = 32;
/** With this many elements of a head and of a result, a task's strips fit scratch memory on every target. A longer head is packed again for each block of keys. */
const MAX_SLICE = 512;

const greatest = (size: Size): number => sz.interval(size)[1];

export function suitsStrips({ sizes: { queries, keys, head, columns } }: Attention): boolean {
  // A size of 1 has no axis in a kernel, and a head of 0 would leave the scores unwritten.
  const hasAxes = [keys, head, columns].every((size) => size !== 1) && sz.provesNonNegative(sz.sub(head, 1));
  return hasAxes && greatest(queries) >= MIN_QUERIES;
}

export const launchStrips = (s: Scheduler, kernel: AttentionKernel, processor: Processor): void =>
  s.submit({ ...withNarrowComparisons(kernel), tiling: chooseTiling(kernel, processor) });

function chooseTiling(kernel: AttentionKernel, { registers, tuning }: Processor): StripTiling {
  const { axes, keys, product } = kernel;
  // Besides its sums, a tile holds one row of the strip and one element.
  const height = tuning.tileRows ?? (registers > 16 ? 8 : 6);
  const segmentKeys = SEGMENT_BLOCKS * BLOCK_KEYS;
  const [sliceDepth, sliceColumns] = [product.axes[0], axes[axes.length - 1]].map(({ extent }) =>
    Math.min(greatest(extent), MAX_SLICE),
  );
  return {
    kind: "strips",
    strips: Math.min(Math.floor(MAX_SLICE / Math.max(sliceDepth, sliceColumns)), MAX_STRIPS),
    vectors: STRIP_VECTORS,
    heights: [height, 2, 1],
    unroll: tuning.productsPerTrip > height * STRIP_VECTORS ? 2 : 1,
    blockKeys: BLOCK_KEYS,
    segmentKeys: greatest(keys.extent) > segmentKeys ? segmentKeys : undefined,
    sliceDepth,
    sliceColumns,
    masking: maskingOf(kernel),
  };
}

const usesProduct = (expr: Expr): boolean => freeIn(expr).has("*");

/** Follows a score down to the product, through steps that keep a NaN, and looks for a mask beside them. */
function maskingOf({ score, keys }: AttentionKernel): StripTiling["masking"] {
  let [selects, adds, rises] = [false, false, true];
  for (let step = score; step.kind !== "accumulator"; ) {
    const place = step.operands.findIndex(usesProduct);
    const others = step.operands.toSpliced(place, 1);
    const trend = place < 0 || others.some(usesProduct) ? undefined : trendOf(step, place);
    if (!trend) return undefined;
    const masks = others.some((other) => dependsOn(other, keys.name));
    if (step.kind === "select") selects ||= masks;
    else adds ||= masks;
    rises &&= trend === "rises";
    step = step.operands[place];
  }
  return adds && rises ? "sum" : selects ? "select" : undefined;
}

/** Whether an operation never falls as its operand at `place` grows, or only passes on a NaN there, or does neither. */
function trendOf(step: Expr, place: number): "rises" | "varies" | undefined {
  const timesOther = (): "rises" | "varies" => {
    const factor = step.operands[1 - place];
    return factor.kind === "constant" && factor.value > 0 && factor.value < Infinity ? "rises" : "varies";
  };
  if (step.kind === "select") return place > 0 ? "rises" : undefined;
  if (step.kind === "fma") return place === 2 ? "rises" : timesOther();
  if (step.kind === "unary") return step.fn === "tanh" ? "rises" : undefined;
  if (step.kind !== "binary") return undefined;
  if (step.fn === "add" || (step.fn === "sub" && place === 0)) return "rises";
  return step.fn === "mul" || (step.fn === "div" && place === 0) ? timesOther() : undefined;
}
