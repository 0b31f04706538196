/**
 * Finds better tilings than the scheduler's, by trying them. Each heavy product runs alone on the device, on made-up operands of
 * the sizes that it has in one call. A candidate must give the default's result, and be clearly faster.
 */

import { imageOf } from "../compile/compile.ts";
import { TensorkilnError } from "../error.ts";
import { elementsOf, fetchAll, fromElements, type TensorData, type TensorHandle, zeros } from "../graph/data.ts";
import { type DType, isFloat } from "../graph/dtype.ts";
import type { Bindings } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { launchesOf } from "../image/plan.ts";
import { type ContractionKernel, positionsOf } from "../kernel/kernel.ts";
import type { Tiling } from "../kernel/tiling.ts";
import { workOf } from "../kernel/work.ts";
import type { Call, Executable } from "../runtime/device.ts";
import { inSlices } from "../runtime/pacing/pacer.ts";
import { alternativesFor } from "../schedule/alternatives.ts";
import type { Launch, Plan, PlanBuffer } from "../schedule/plan.ts";
import { callOf } from "../schedule/scheduler.ts";
import type { TestBed, TuningReport } from "./maker.ts";

/** No candidate starts after this. */
const BUDGET_MS = 10_000;
/** Of all the products' work. A kernel with less is not worth the time. */
const MIN_SHARE = 0.01;
/** A winner takes at most this share of the best time so far. Less of a gain may be noise. */
const CLEAR_GAIN = 0.95;
const ROUNDS = 5;
/** Of the greatest result. On a GPU the sums are exact, but its compiler may fuse an epilogue in another way. */
const GPU_TOLERANCE = 1e-4;

type ProductLaunch = Launch & { readonly kernel: ContractionKernel };

/** Changes the plan's launches in place. */
export async function tune(
  plan: Plan,
  bindings: Bindings,
  bed: TestBed,
  candidatesFor: typeof alternativesFor = alternativesFor,
): Promise<TuningReport> {
  const deadline = performance.now() + BUDGET_MS;
  const report = { tried: 0, wrong: 0, improved: 0 };
  for (const launches of heavyProducts(plan, bindings)) {
    if (performance.now() > deadline) break;
    const [launch] = launches;
    const operands = launch.buffers.map(({ dtype, length }, i) =>
      operandFor(dtype, sz.evaluate(length, bindings), i, bed),
    );
    const trialOf = (tiling: Tiling | undefined): Promise<Trial> =>
      Trial.of(retiled(launch, tiling), operands, bindings, bed);
    let best = await trialOf(launch.kernel.tiling);
    try {
      const expected = await best.result();
      for (const tiling of candidatesFor(launch.kernel, bed.device.target)) {
        if (performance.now() > deadline) break;
        let other = await trialOf(tiling);
        try {
          report.tried++;
          if (!agree(await other.result(), expected, bed)) report.wrong++;
          else if (await other.beats(best)) [best, other] = [other, best];
        } finally {
          other.executable.dispose();
        }
      }
    } catch (error) {
      // A kernel that is too large to try on its own keeps what it has.
      if (!(error instanceof TensorkilnError && error.code === "limit")) throw error;
    } finally {
      best.executable.dispose();
      for (const { remote } of operands) remote?.dispose();
    }
    if (best.launch.key !== launch.key) report.improved++;
    for (const each of launches) Object.assign(each, retiled(each, best.launch.kernel.tiling));
  }
  return report;
}

/** The launches of each, the heaviest first. A product whose sizes or indices come from data cannot run alone. */
function heavyProducts(plan: Plan, bindings: Bindings): ProductLaunch[][] {
  const groups = new Map<string, ProductLaunch[]>();
  for (const launch of launchesOf(plan)) {
    const { kernel, key, symbols, buffers } = launch;
    const isKnown = [...symbols, ...buffers.flatMap(({ length }) => sz.namesOf(length))].every((name) =>
      bindings.has(name),
    );
    if (kernel.kind === "contraction" && isKnown && positionsOf(kernel).length === 0)
      groups.set(key, [...(groups.get(key) ?? []), launch as ProductLaunch]);
  }
  const weightOf = (launches: ProductLaunch[]): number =>
    launches.length * sz.evaluate(workOf(launches[0].kernel), bindings);
  const total = [...groups.values()].reduce((sum, launches) => sum + weightOf(launches), 0);
  return [...groups.values()]
    .filter((each) => weightOf(each) > MIN_SHARE * total)
    .sort((a, b) => weightOf(b) - weightOf(a));
}

function retiled(launch: ProductLaunch, tiling: Tiling | undefined): ProductLaunch {
  const kernel = { ...launch.kernel, tiling };
  return { ...launch, kernel, key: callOf(kernel).key };
}

/** A prime, so that no stride meets the same few elements again and again. */
const PERIOD = 4099;

/** A CPU gets floats that round, so that any change in the order of a sum shows. A GPU may reorder, so it gets exact ones. */
function operandFor(dtype: DType, length: number, seed: number, { device }: TestBed): TensorHandle {
  const elements = Array.from({ length: PERIOD }, (_, i) => {
    const x = Math.sin(i * i + seed);
    if (isFloat(dtype)) return device.upload ? Math.round(8 * x) / 32 : x / 4;
    return dtype === "bool" ? +(x > 0) : Math.floor(Math.abs(x) * 127) * (dtype === "int32" ? 0x010305 : 1);
  });
  const [pattern, data] = [fromElements(dtype, [PERIOD], elements).bytes, zeros(dtype, [length])];
  for (let at = 0; at < data.bytes.length; at += pattern.length)
    data.bytes.set(pattern.subarray(0, data.bytes.length - at), at);
  return seed > 0 && device.upload ? device.upload(data) : data;
}

function agree(actual: TensorData, expected: TensorData, { device }: TestBed): boolean {
  const [found, wanted] = [actual, expected].map((data) => elementsOf(data) as Float32Array);
  const isExact = !device.upload || !isFloat(expected.dtype);
  const bound = isExact
    ? 0
    : GPU_TOLERANCE * wanted.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
  return wanted.every((x, i) => Object.is(x, found[i]) || (!isExact && Math.abs(x - found[i]) <= bound));
}

/** One launch as a program of its own, whose inputs are its buffers. It writes over the first. */
class Trial {
  readonly launch: ProductLaunch;
  readonly executable: Executable;
  private readonly call: Call;

  private constructor(launch: ProductLaunch, executable: Executable, call: Call) {
    this.launch = launch;
    this.executable = executable;
    this.call = call;
  }

  static async of(
    launch: ProductLaunch,
    inputs: readonly TensorHandle[],
    bindings: Bindings,
    { device, threads }: TestBed,
  ): Promise<Trial> {
    const buffers = launch.buffers.map(
      (buffer, position): PlanBuffer => ({ ...buffer, storage: { kind: "input", position } }),
    );
    const plan = { steps: [{ ...launch, buffers }], outputs: [{ buffer: buffers[0], shape: [buffers[0].length] }] };
    const image = await inSlices(imageOf({ plan }, { target: device.target, donated: [0], numbers: new Map() }));
    return new Trial(launch, device.load(image, []), { inputs, bindings, threads });
  }

  async result(): Promise<TensorData> {
    return (await fetchAll(await this.executable.run(this.freshCall(), undefined)))[0];
  }

  /** By the least of some runs, which the two take in turn. */
  async beats(rival: Trial): Promise<boolean> {
    const least = [Infinity, Infinity];
    for (let round = 0; round < ROUNDS; round++) {
      for (const [i, trial] of [this, rival].entries())
        least[i] = Math.min(least[i], (await trial.executable.profile(trial.freshCall()))[0].ms);
    }
    return least[0] < CLEAR_GAIN * least[1];
  }

  private freshCall(): Call {
    const first = this.call.inputs[0] as TensorData;
    return { ...this.call, inputs: this.call.inputs.with(0, { ...first, bytes: first.bytes.slice() }) };
  }
}
