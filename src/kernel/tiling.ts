/**
 * How a contraction is cut up. Scheduling chooses a tiling, the kernel's key spells all of it, and lowering obeys it. No
 * choice here changes the order in which a CPU sums, except `blockTerms`.
 */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

export type Tiling = RegisterTiling | WorkgroupTiling;

/**
 * The words in a GPU's widest access. So it is also the elements that a thread moves at a time where it can, the side of a
 * thread's cell, and the padding in a line of a slab.
 */
export const QUAD = 4;

/**
 * For a CPU, after Goto and van de Geijn. The result is a matrix of rows by columns, and vectors run along the columns.
 *
 *             panel: `vectors` vectors wide (NR)
 *           ├───────┤
 *           ┌───────┬───────┬──   ┬        ┬         ┬
 *           │ tile  │       │     ┴ height │ band    │
 *           ├───────┤       │       (MR)   │         │ block
 *           │ tile  │       │              ┴         │ (MC)
 *           ├───────┤       │                        │
 *           │  ...  │       │                        ┴
 *
 * A tile's sums are in registers. A band's wait in scratch memory for the epilogue. One block of one panel is a task.
 */
export interface RegisterTiling {
  readonly kind: "registers";
  /** The kernel's axis along vectors. Each operand ignores it, or is contiguous along it within a panel. */
  readonly columns: string;
  /** The kernel's axis along which a tile reuses its loads. */
  readonly rows: string | undefined;
  readonly vectors: number;
  /** The rows of the main tile, and then of the smaller tiles that finish a band. */
  readonly heights: readonly number[];
  /** A multiple of the main tile's height. */
  readonly bandRows: number;
  /** Blocks are of nearly equal height, and about this high at most. */
  readonly blockRows: number;
  /** Whether tasks take each panel through all the rows, and not each block through all the panels. */
  readonly panelsFirst: boolean;

  /** The terms that a tile sums before they join a compensated total (KC), or undefined for all of a short sum. */
  readonly blockTerms: number | undefined;
  /** The main tile's innermost loop is unrolled until a trip has about this many multiply-adds. */
  readonly productsPerTrip: number;
  /** Whether that loop, being a window's row of taps, is unrolled whole. */
  readonly unrollsTaps: boolean;
  /** Whether a depthwise tile keeps those taps in registers, and slides them along its rows. */
  readonly slides: boolean;
  /** Whether narrow weights are widened into scratch memory once for a band, and not in registers by each tile. */
  readonly widensPanel: boolean;

  /**
   * The terms of the sum that one multiplication takes. With several, each operand is a cast of a narrow load, and stands for that element
   * and the next ones, and the first operand is the one that ignores `columns`.
   */
  readonly group: 1 | 2 | 4 | 8;
  /** For each operand, whether whole vectors may be read past the last column. */
  readonly padded: readonly boolean[];

  /** How many of a block's tiles share the prefetching of the next panel: a power of two, or 0 for no prefetching. */
  readonly prefetchers: number;
  /** A block of at most this many rows has so few tiles that each prefetches half of the next panel. 0 for never. */
  readonly shortBlockRows: number;
}

/** Scratch memory has this much for a band's sums, and this much for the terms of a widened panel. */
export const BAND_BYTES = 8192;
export const WIDENED_PANEL_BYTES: number = 96 * 1024;

/** The height of every block but the last. Blocks are nearly equal, since a short one reads every panel for a few rows. */
export const heightOfBlocks = (rowCount: Size, blockRows: number, tileRows: number): Size =>
  sz.roundUp(sz.ceilDiv(rowCount, sz.ceilDiv(rowCount, blockRows)), tileRows);

/**
 * For a GPU. A workgroup makes one *tile* of the result. It brings a *slab* of each operand, some terms deep, into shared memory,
 * where its *workers* multiply them. A worker is a thread, or on matrix units a subgroup. Its sums are in *cells*, each of 4 × 4
 * results or one matrix. One cell from each worker makes a *part*, and the tile leaves through shared memory a part at a time.
 *
 *           ├ part ─┤
 *           ┌───┬───┬───┬───┐
 *           │ a │ b │ a │ b │      2 × 2 workers, a to d,
 *           ├───┼───┼───┼───┤      with 1 × 2 cells each
 *           │ c │ d │ c │ d │
 *           └───┴───┴───┴───┘
 */
export interface WorkgroupTiling {
  readonly kind: "workgroups";
  /** The operand that moves with the rows. The other moves with the columns, along which the result is contiguous. */
  readonly rowOperand: 0 | 1;
  /** The best first. A dispatch takes the first that has enough work. */
  readonly tiles: readonly WorkgroupTile[];
}

/** Its numbers are powers of two. Pairs are along the rows, and along the columns. */
export interface WorkgroupTile {
  /** Threads that multiply words, threads that take dot products of four bytes, or matrix units. */
  readonly engine: "threads" | "bytes" | "units";
  readonly workers: readonly [number, number];
  /** Of one worker. */
  readonly cells: readonly [number, number];
  /** The terms in a slab. */
  readonly depth: number;
  /** Whether the next slabs have memory of their own, which spares a barrier. */
  readonly isDoubleBuffered: boolean;
  /** It needs this many workgroups, and rows and columns to fill one. */
  readonly minGroups?: number;
}

/**
 * Attention on a CPU. Vectors run along the queries, so a softmax never looks across lanes, and keys and values are read
 * an element at a time from wherever they are. A task is a few strips of queries, which take turns at each block of keys.
 *
 *                 strip: `vectors` vectors of queries
 *               ├───────┤
 *               ┌───────┐  ┬          ┬                       ┌───────┐  ┬
 *      scores   │ tile  │  ┴ height   │ block        results  │ tile  │  │ slice of
 *               ├───────┤             │ of keys               ├───────┤  │ the columns
 *               │  ...  │             ┴                       │  ...  │  ┴
 */
export interface StripTiling {
  readonly kind: "strips";
  /** In a task. All but the first find a block of keys in a near cache. */
  readonly strips: number;
  readonly vectors: number;
  /** The rows of the main tile, and then of the smaller tiles that finish a run of rows. */
  readonly heights: readonly number[];
  /** The terms in one trip of the main tile's loop. */
  readonly unroll: number;
  /** The keys whose scores are in scratch memory at a time. */
  readonly blockKeys: number;
  /** The keys that are summed before they join a compensated total, or undefined for all of a short sum. */
  readonly segmentKeys: number | undefined;
  /** The most elements of each query, and the most columns of the result, that scratch memory holds at a time. */
  readonly sliceDepth: number;
  readonly sliceColumns: number;
  /** How a score can hide its key, if at all: by a `select` of another value, or by a `sum` with a very low one. */
  readonly masking: "select" | "sum" | undefined;
}

/**
 * Attention of one query. On a CPU, vectors run along the head, and then along the columns. A task or a workgroup takes one chunk of the
 * keys, and does not finish the softmax: from the store's offset on, each chunk leaves its weighted sums for every column,
 * then the sum of its weights, and then the peak that those are relative to. Another kernel joins the chunks.
 */
export interface ChunkTiling {
  readonly kind: "chunks";
  readonly chunkKeys: number;
  /** The kernel's axis of heads that share their keys and values, if any, and how many of them a task takes. */
  readonly heads: string | undefined;
  readonly height: number;
  /** The columns of a tile, in vectors. */
  readonly vectors: number;
}

export type AttentionTiling = StripTiling | ChunkTiling | WorkgroupTiling;

/** What follows a chunk's weighted sums, by its distance from their end. */
export const CHUNK_TRAILER = { total: 0, peak: 1, length: 2 } as const;
