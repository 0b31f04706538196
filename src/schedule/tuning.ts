/** What suits a processor, as opposed to what its instruction set can do. Every tuning gives right answers on every CPU. */

export interface Tuning {
  /** The widths to try for a panel, in vectors, best first. */
  readonly panelVectors: readonly number[];
  /** The width where the number of columns is not known. */
  readonly usualPanelVectors: number;
  /** The height of a tile whose operands need no widening, or undefined for as many rows as the registers hold. */
  readonly tileRows: number | undefined;
  /** The multiply-adds in one trip of a tile's innermost loop: enough to hide the loop's own instructions. */
  readonly productsPerTrip: number;
  /** Whether a dense convolution gains from unrolling each row of its taps. */
  readonly unrollsTaps: boolean;
}

export const TUNINGS: Readonly<Record<"avx2" | "avx512" | "neon" | "wasm" | "wasmOnArm", Tuning>> = {
  avx2: { panelVectors: [2, 3], usualPanelVectors: 2, tileRows: undefined, productsPerTrip: 48, unrollsTaps: true },
  avx512: {
    panelVectors: [3, 4, 2],
    usualPanelVectors: 4,
    tileRows: undefined,
    productsPerTrip: 48,
    unrollsTaps: true,
  },
  neon: { panelVectors: [4, 3, 2], usualPanelVectors: 4, tileRows: undefined, productsPerTrip: 48, unrollsTaps: true },
  // An engine issues all the loads of a block before its arithmetic, so each takes a register and unrolling spills.
  // What fits is 4 × 2 accumulators, 4 + 2 operands, and a product.
  wasm: { panelVectors: [2], usualPanelVectors: 2, tileRows: 4, productsPerTrip: 1, unrollsTaps: false },
  wasmOnArm: { panelVectors: [4, 3, 2], usualPanelVectors: 4, tileRows: 4, productsPerTrip: 1, unrollsTaps: false },
};

/** What scheduling needs to know of an instruction set. An SSA `Target` has these, and says what they mean. */
export interface VectorInstructions {
  readonly lanes: number;
  readonly registers: number;
  readonly wide?: Pick<VectorInstructions, "lanes" | "registers">;
  readonly isWide?: boolean;
  readonly quadSumBits: number;
  readonly quadsAreSigned: boolean;
  readonly dotsOctets: boolean;
  readonly dotsBytePairs: boolean;
  readonly prefetches: boolean;
}

export interface Processor extends VectorInstructions {
  readonly tuning: Tuning;
}
