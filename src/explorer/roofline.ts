/**
 * The roofline model: a device's peak arithmetic and bandwidth, measured by small graphs that it compiles like any
 * other. A kernel's *floor* is the least time that those allow it.
 */

import { compile } from "../compile/compile.ts";
import { Builder } from "../graph/builder.ts";
import { countOf, fromStorage, type TensorData } from "../graph/data.ts";
import type { Value } from "../graph/graph.ts";
import type { Device } from "../runtime/device.ts";
import { atOnce } from "../stages.ts";
import type { Work } from "./work.ts";

export interface Limits {
  /** The peak rate of float32 operations, where a multiply-add counts as two. */
  readonly operationsPerMs: number;
  /** By the bytes that a kernel touches, from few to many, since few stay in a cache. The rates never rise. */
  readonly bandwidths: readonly { readonly footprint: number; readonly bytesPerMs: number }[];
}

export interface Floor {
  readonly ms: number;
  readonly bound: "arithmetic" | "memory";
}

/** A step that is repeated on a tensor, and the operations or bytes that it takes for each element. */
interface Probe {
  readonly shape: readonly number[];
  readonly amount: number;
  step(g: Builder, x: Value): Value;
}

/** From what a second-level cache holds to what few last-level caches do. */
const FOOTPRINTS = [5e5, 4e6, 64e6];
/** Rounds are short, so that some escape the system's other work, but long enough for a browser's coarse clock. */
const [ROUND_BYTES, ROUND_OPERATIONS, ROUND_MS] = [32e6, 5e7, 1];
/** The fastest round counts, since noise only ever slows one. An engine optimises Wasm during the first few. */
const [LEAST_ROUNDS, PROBING_MS] = [3, 100];

/** A processor comes nearest to its peak in a product whose operands stay in the cache, and fill whole tiles. */
const [ROWS, SIDE] = [384, 192];
const PRODUCT: Probe = {
  shape: [ROWS, SIDE],
  amount: 2 * SIDE,
  step: (g, x) => g.contract(x, [0, 2], g.constant(varied([SIDE, SIDE], 1 / SIDE)), [2, 1], 2),
};

/** A GPU comes nearest to its peak in a chain of multiply-adds, since it works on other elements while each one waits. */
const LINKS = 128;
/** The lengths of tensor to try. The first that keeps the GPU busy for a whole round is used. */
const CHAIN_ELEMENTS = [2 ** 17, 2 ** 20, 2 ** 23];
const chain = (elements: number): Probe => ({
  shape: [elements],
  amount: 2 * LINKS,
  step(g, x) {
    const term = g.full("float32", x.shape, 0.2);
    let link = x;
    for (let i = 0; i < LINKS; i++) link = g.binary("add", g.binary("mul", link, x), term);
    return link;
  },
});

const stream = (footprint: number): Probe => ({ shape: [footprint / 8], amount: 8, step: (g, x) => g.unary("neg", x) });

export async function measureLimits(device: Device, threads: number): Promise<Limits> {
  async function rateOf({ shape, amount, step }: Probe, total: number): Promise<number> {
    const trips = Math.ceil(total / (amount * countOf(shape)));
    const g = new Builder();
    const loop = { limit: trips, state: [g.input({ dtype: "float32", shape })], scanned: [], orders: [] };
    const { final } = g.loop(loop, (_, [x]) => ({ state: [step(g, x)], emitted: [] }));
    const image = atOnce(compile(g.finish(final), { target: device.target, donated: [], numbers: new Map() }));
    const executable = device.load(image, []);
    try {
      const call = { inputs: [varied(shape, 0.25)], bindings: new Map(), threads };
      const end = performance.now() + PROBING_MS;
      let least = Infinity;
      for (let round = 0; round < LEAST_ROUNDS || performance.now() < end; round++) {
        // The first and last kernels copy the state in and out.
        const ms = (await executable.profile(call)).slice(1, -1).reduce((sum, kernel) => sum + kernel.ms, 0);
        if (ms > 0) least = Math.min(least, ms);
      }
      return (trips * amount * countOf(shape)) / least;
    } finally {
      executable.dispose();
    }
  }

  let operationsPerMs = await rateOf(PRODUCT, ROUND_OPERATIONS);
  for (const elements of CHAIN_ELEMENTS) {
    const rate = await rateOf(chain(elements), 1);
    operationsPerMs = Math.max(operationsPerMs, rate);
    if (rate > 0 && rate * ROUND_MS <= 2 * LINKS * elements) break;
  }
  const rates: number[] = [];
  for (const footprint of FOOTPRINTS) rates.push(await rateOf(stream(footprint), ROUND_BYTES));
  const bandwidths = FOOTPRINTS.map((footprint, i) => ({ footprint, bytesPerMs: Math.max(...rates.slice(i)) }));
  return { operationsPerMs, bandwidths };
}

/** Elements near `mean`, so that no probe strays to infinities or subnormals, and unequal, so that no rule folds them. */
function varied(shape: readonly number[], mean: number): TensorData {
  const elements = new Float32Array(countOf(shape)).fill(mean * 0.9);
  for (let i = 0; i < elements.length; i += 2) elements[i] = mean * 1.1;
  return fromStorage("float32", shape, elements);
}

/** The longer of the times that a launch's arithmetic and its memory traffic must take. */
export function floorOf({ operations, bytes }: Work, { operationsPerMs, bandwidths }: Limits): Floor {
  const { bytesPerMs } = bandwidths.findLast(({ footprint }) => footprint <= bytes) ?? bandwidths[0];
  const [arithmetic, memory] = [operations / operationsPerMs, bytes / bytesPerMs];
  return arithmetic > memory ? { ms: arithmetic, bound: "arithmetic" } : { ms: memory, bound: "memory" };
}
