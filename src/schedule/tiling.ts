/**
 * Chooses how a contraction is cut up for a CPU. kernel/tiling.ts has the picture and the words.
 *
 * The choice comes in three steps, since each needs what the one before led to: the columns decide the result's
 * layout, the panel's width decides how operands are packed, and the rest depends on the strides that they then have.
 */

import { bytesOf } from "../graph/dtype.ts";
import * as sz from "../graph/size.ts";
import { mayDrift } from "../kernel/drift.ts";
import {
  type Axis,
  axisNamed,
  type ContractionKernel,
  dependsOn,
  expressionsUnder,
  indicesUnder,
  loadsUnder,
  type Product,
  summedAxesOf,
} from "../kernel/kernel.ts";
import { mentions, nominal, nominalPoints, pointsOf, strideAlong } from "../kernel/strides.ts";
import { BAND_BYTES, heightOfBlocks, type RegisterTiling, WIDENED_PANEL_BYTES } from "../kernel/tiling.ts";
import { isWeight } from "./packing.ts";
import type { Processor } from "./tuning.ts";

/** Cycles to move one element that is not contiguous, when a vector's multiply-add takes one half. */
const STRIDED_COPY_COST = 1.5;
/** Cycles to add up the lanes of a vector. */
const LANE_SUM_COST = 6;
/** Cycles for each vector of results, and for each operation of the epilogue on it. */
const [RESULT_COST, EPILOGUE_COST] = [4, 3];
/** The share of lanes that is taken to be busy along an axis of unknown size. */
const UNKNOWN_UTILISATION = 0.8;

/** The axis to run vectors along, or undefined where a plain reduction, along the summed axis, is faster. */
export function chooseColumns(
  { axes, store, product }: ContractionKernel,
  { lanes, isWide }: Processor,
): Axis | undefined {
  if (!isWide && bytesOf(product.operands[0].dtype) > 4) return undefined;
  const loads = loadsUnder(product.operands);
  const all = [...axes, ...product.axes];
  const [results, depth] = [nominalPoints(axes), nominalPoints(product.axes)];
  const operations = expressionsUnder([store.value]).filter(({ operands }) => operands.length > 0).length;
  const finishing = RESULT_COST + EPILOGUE_COST * operations;
  /** The vectors that it takes to cover one element. */
  const share = ({ extent }: Axis): number =>
    typeof extent === "number" ? Math.ceil(extent / lanes) / Math.max(extent, 1) : 1 / lanes / UNKNOWN_UTILISATION;

  const costAlong = (columns: Axis): number => {
    const moving = product.operands.filter((operand) => dependsOn(operand, columns.name));
    if (moving.length === 0) return Infinity;
    const copied = loads
      .filter((load) => !isWeight(load) && ![0, 1].includes(strideAlong(load.offset, columns.name) as number))
      .reduce((sum, { offset }) => sum + nominalPoints(all.filter(({ name }) => mentions(offset, name))), 0);
    // A multiply-add takes half a cycle if the tile shares its loads well, and one if it shares none.
    const reused = axes.some(
      ({ name }) => name !== columns.name && moving.some((operand) => !dependsOn(operand, name)),
    );
    return (
      results * share(columns) * (depth * (reused ? 0.25 + 0.25 * moving.length : 1) + finishing) +
      copied * STRIDED_COPY_COST
    );
  };
  const contiguous = product.axes.filter(({ name }) =>
    loads.every((load) => isWeight(load) || strideAlong(load.offset, name) === 1),
  );
  const plain = Math.min(depth, ...contiguous.map((summed) => depth * share(summed) + LANE_SUM_COST));
  // Weights are widened well only in a tile, where their scales are vectors too.
  const widens = product.operands.some(({ kind }) => kind !== "load");
  let [best, least]: [Axis | undefined, number] = [
    undefined,
    widens ? Number.MAX_VALUE : results * (plain + finishing),
  ];
  for (const candidate of axes) {
    const cost = costAlong(candidate);
    if (cost < least || (cost === least && !(best && outranks(best, candidate, product))))
      [best, least] = [candidate, cost];
  }
  return best;
}

/**
 * Between axes that cost the same the later wins, since results are row-major unless there is a reason. The reason is a
 * convolution's channels, which suit the layers after it better than its positions do, or a transposed one's phases.
 */
function outranks(earlier: Axis, later: Axis, { operands, axes }: Product): boolean {
  const weights = operands.find((operand) => loadsUnder([operand]).every(isWeight));
  if (!weights || !dependsOn(weights, earlier.name)) return false;
  return dependsOn(weights, later.name) ? nominal(later.extent) < nominal(earlier.extent) : axes.length > 1;
}

/** A panel and the next, which is being fetched, should both fit the second-level cache. */
const MAX_PANEL_BYTES = 384 * 1024;

/** The width of a panel. The widest tiles load least for each multiply-add, but a much narrower last panel wastes that. */
export function chooseVectors(
  { operands, axes }: Product,
  { name, extent }: Axis,
  { lanes, tuning }: Processor,
): number {
  if (operands.every((operand) => dependsOn(operand, name))) return 1;
  if (typeof extent !== "number") return tuning.usualPanelVectors;
  const fits = (vectors: number): boolean =>
    bytesOf(operands[0].dtype) * nominalPoints(axes) * vectors * lanes <= MAX_PANEL_BYTES;
  const narrowest = Math.min(...tuning.panelVectors);
  const choices = tuning.panelVectors.filter((vectors) => vectors === narrowest || fits(vectors));
  const needed = Math.max(1, Math.ceil(extent / lanes));
  return needed <= Math.max(...choices) ? needed : (choices.find((vectors) => needed % vectors === 0) ?? choices[0]);
}

/** The part of a tiling that packing has settled. */
export type Panel = Pick<RegisterTiling, "columns" | "vectors" | "group" | "padded">;

/** A block's rows of the streamed operand should stay in the second-level cache while the panels go by. */
const BLOCK_OPERAND_BYTES = 256 * 1024;
const MAX_BLOCK_ROWS = 128;
/** A band has about this many vectors, enough to pay for entering the epilogue. */
const BAND_VECTORS = 48;
/** Up to this many tiles in a block do too little arithmetic on a panel to hide its fetch. */
const FEW_TILES = 3;
const MAX_PREFETCHERS = 8;
/** Weights beyond this do not stay in the second-level cache from one row of an image to the next. */
const MAX_RESIDENT_WEIGHT_BYTES = 512 * 1024;
/** Enough terms to hide the cost of adding their sums to the totals. */
const BLOCK_TERMS = 1024;
/** A window's row of up to this many taps may be unrolled whole. */
const MAX_TAPS = 9;

/** For a kernel whose operands are packed, and whose neighbouring axes have merged. */
export function chooseRegisterTiling(kernel: ContractionKernel, panel: Panel, processor: Processor): RegisterTiling {
  const { operands, axes, blocks } = kernel.product;
  const { columns, vectors, padded } = panel;
  const rows = chooseRows(kernel, columns);
  const rowCount = rows?.extent ?? 1;
  const depth = pointsOf(axes);
  const innermost = axes.at(-1)?.extent;
  const taps = typeof innermost === "number" && innermost <= MAX_TAPS ? innermost : 0;
  const slides = taps > 0 && operands.every((operand) => dependsOn(operand, columns));

  // Tiles are of nearly equal height, since a short one has too few sums to hide the latency of adding to them.
  const tallestFor = (widens: boolean): number =>
    rows ? tallestTile(kernel.product, rows, panel, slides ? taps : 1, widens, processor) : 1;
  const isNarrow = !processor.isWide && !blocks && panel.group === 1 && operands.some(({ kind }) => kind !== "load");
  const panelTerms = Math.floor(WIDENED_PANEL_BYTES / (4 * vectors * processor.lanes));
  const widensPanel =
    isNarrow && sz.interval(rowCount)[1] > tallestFor(true) && canWidenPanel(kernel.product, panel, rows, panelTerms);
  const tallest = tallestFor(isNarrow && !widensPanel);
  const even = typeof rowCount === "number" ? Math.ceil(rowCount / Math.ceil(rowCount / tallest)) : tallest;
  const height = panel.group === 8 && even !== rowCount ? even + (even % 2) : even;
  const remainders = typeof rowCount === "number" ? [rowCount % height] : [8, 4, 2, 1];
  const bytes = processor.isWide ? 8 : 4;
  const rowBytes = (bytes * nominalPoints(summedAxesOf(kernel))) / (blocks ? panel.group : 1);
  const blockRows = Math.max(height, Math.min(MAX_BLOCK_ROWS, Math.floor(BLOCK_OPERAND_BYTES / rowBytes)));
  const blockHeight = heightOfBlocks(rowCount, blockRows, height);
  const tiles = typeof blockHeight === "number" ? Math.max(1, blockHeight / height) : Infinity;

  const weights = operands.find((operand, side) => padded[side] && dependsOn(operand, columns));
  const weightBytes = weights ? bytes * nominal(sz.mul(depth, axisNamed(kernel, columns).extent)) : 0;
  // Where a block is one row of an image, large weights go outermost, so that a panel serves every row while it is in.
  const repeatsWeights = ({ name }: Axis): boolean =>
    name !== rows?.name && weights !== undefined && !dependsOn(weights, name);
  const panelsFirst = weightBytes > MAX_RESIDENT_WEIGHT_BYTES && kernel.axes.some(repeatsWeights);
  const mayBeShort = processor.prefetches && weightBytes > BLOCK_OPERAND_BYTES && !panelsFirst && tiles === Infinity;
  // A panel is widened for each band, so bands are then as tall as they can be.
  const bandTiles = widensPanel
    ? Math.floor(BAND_BYTES / (4 * height * vectors * processor.lanes))
    : Math.ceil(BAND_VECTORS / (height * vectors));
  const againstDrift = mayDrift("add", operands[0].dtype, depth, BLOCK_TERMS) ? BLOCK_TERMS : undefined;
  return {
    kind: "registers",
    ...panel,
    rows: rows?.name,
    heights: [height, ...remainders.filter((rest) => rest > 0 && rest < height)],
    bandRows: height * bandTiles,
    blockRows,
    panelsFirst,
    blockTerms: widensPanel && nominal(depth) > panelTerms ? Math.min(BLOCK_TERMS, panelTerms) : againstDrift,
    productsPerTrip: processor.tuning.productsPerTrip,
    unrollsTaps: taps > 0 && !widensPanel && (slides || taps === 2 || processor.tuning.unrollsTaps),
    slides,
    widensPanel,
    prefetchers: panelsFirst ? 0 : Math.min(2 ** Math.floor(Math.log2(tiles)), MAX_PREFETCHERS),
    shortBlockRows: mayBeShort && !widensPanel && !blocks ? FEW_TILES * height : 0,
  };
}

/**
 * Whether a product is of plain rows and narrow weights, and can be summed as one run of terms. Scratch memory holds
 * `panelTerms` of them, so only the outermost summed axis may need to be cut.
 */
function canWidenPanel(
  { operands, axes }: Product,
  { columns, padded }: Panel,
  rows: Axis | undefined,
  panelTerms: number,
): boolean {
  const plain = operands.find((operand) => !dependsOn(operand, columns));
  const weights = operands.find(
    (operand, side) => padded[side] && operand !== plain && !dependsOn(operand, rows?.name ?? ""),
  );
  if (plain?.kind !== "load" || !weights || axes.length === 0) return false;
  const isInRun = ({ name, extent }: Axis, level: number): boolean =>
    typeof extent === "number" && strideAlong(plain.offset, name) === pointsOf(axes.slice(level + 1));
  return axes.every(isInRun) && nominalPoints(axes.slice(1)) <= Math.min(BLOCK_TERMS, panelTerms);
}

/** The axis along which a tile's rows share the most loads. */
function chooseRows({ axes, product: { operands } }: ContractionKernel, columns: string): Axis | undefined {
  const indices = indicesUnder(operands);
  const candidates = axes.filter(({ name }) => {
    const sharesVector = operands.some((operand) => dependsOn(operand, columns) && !dependsOn(operand, name));
    return name !== columns && sharesVector && indices.every((index) => strideAlong(index, name) !== undefined);
  });
  // The innermost keeps a tile's rows close in memory, unless it is too short to fill one.
  return candidates.findLast(({ extent }) => nominal(extent) >= 4 || typeof extent !== "number") ?? candidates.at(-1);
}

/** More rows than this gain nothing, and cost code. */
const MAX_ROWS = 14;
/**
 * A row whose distance is not a constant needs a general register of its own. Rows that are whole pages apart share one
 * set of the first-level cache, which has eight ways.
 */
const MAX_ROWS_APART = 8;
const ALIASING_STRIDE = 1024;
/** The registers that widening a weight takes. */
const WIDENING_REGISTERS = 3;
/** A tile of quantised blocks is unrolled whole, and by this height unpacking is a small part of it. */
const MAX_QUANTIZED_ROWS = 4;

/** As many rows as the registers hold, beside the operands in flight, of which there are `taps` for each vector. */
function tallestTile(
  { operands, blocks }: Product,
  rows: Axis,
  { group, vectors }: Panel,
  taps: number,
  widens: boolean,
  { registers, tuning }: Processor,
): number {
  // Each vector has its word and one field of it in flight.
  if (blocks)
    return Math.max(1, Math.min(MAX_QUANTIZED_ROWS, Math.floor((registers - WIDENING_REGISTERS) / vectors) - 2));
  if (tuning.tileRows !== undefined) return widens ? tuning.tileRows - 1 : tuning.tileRows;
  // Rows come in pairs, which each take a register, and two more are in flight.
  if (group === 8) return Math.min(MAX_ROWS_APART, 2 * Math.floor((registers - 2) / (2 * vectors + 1)));
  const inFlight = vectors * taps + 1 + (widens ? WIDENING_REGISTERS : Math.floor(group / 2));
  const strides = indicesUnder(operands).map((index) => strideAlong(index, rows.name));
  const apart = strides.some(
    (stride) => typeof stride !== "number" || (stride !== 0 && stride % ALIASING_STRIDE === 0),
  );
  const fitting = Math.min(Math.floor((registers - inFlight) / vectors), apart ? MAX_ROWS_APART : MAX_ROWS);
  // Row counts are mostly even, so an odd tile would mostly leave a remainder.
  return fitting > 5 ? fitting - (fitting % 2) : Math.max(1, fitting);
}
