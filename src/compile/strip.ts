/** From the scheduler's plan to an image's: the same steps and buffers, with no kernel AST, graph or weight in them. */

import { present } from "../error.ts";
import { type Constant, isSealed, seal } from "../graph/constant.ts";
import { kindOf } from "../graph/dtype.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { findLifetimes, fixedBytes } from "../image/arena.ts";
import type { ImageLaunch, PlannedImage, Setup, StridedCopy } from "../image/image.ts";
import type * as image from "../image/plan.ts";
import { runBuffers } from "../image/plan.ts";
import { axis, type Kernel, positionsOf, signatureOf } from "../kernel/kernel.ts";
import { reindex } from "../kernel/loops.ts";
import { printKernel } from "../kernel/print.ts";
import { pointsOf, strideAlong } from "../kernel/strides.ts";
import type { Dense, Launch, Plan, PlanBuffer, Step } from "../schedule/plan.ts";

/** The numbers of the weights that are not sealed, by their bytes. An image holds only the constants that are not here. */
export type WeightNumbers = ReadonlyMap<Uint8Array, number>;

/** It remembers its copies, so that a back end can find the copy of a step or buffer. */
export class Stripper {
  private readonly numbers: WeightNumbers;
  private readonly buffers: Map<PlanBuffer, image.PlanBuffer> = new Map();
  private readonly steps: Map<Step, image.Step> = new Map();
  private readonly setups: Map<string, Setup> = new Map();
  private readonly checks: Map<Kernel, ImageLaunch["indexChecks"]> = new Map();

  constructor(numbers: WeightNumbers) {
    this.numbers = numbers;
  }

  image({ steps, outputs, appends, holds }: Plan, donated: readonly number[]): PlannedImage {
    const plan = {
      steps: this.block(steps),
      outputs: outputs.map(this.dense),
      appends,
      holds: holds?.map(this.buffer),
    };
    return { plan, buffers: runBuffers(plan), lifetimes: findLifetimes(plan), fixedBytes: fixedBytes(plan), donated };
  }

  /** The copy that `image` has made. */
  copyOf(step: Launch): ImageLaunch;
  copyOf(step: Step): image.Step;
  copyOf(step: Step): image.Step {
    return present(this.steps.get(step), "copy of a step");
  }

  readonly buffer = (buffer: PlanBuffer): image.PlanBuffer => {
    const known = this.buffers.get(buffer);
    if (known) return known;
    const { dtype, length, storage } = buffer;
    const remember = (stripped: image.Storage): image.PlanBuffer => {
      const copy = { dtype, length, storage: stripped };
      this.buffers.set(buffer, copy);
      return copy;
    };
    if (storage.kind === "constant") return remember({ kind: "constant", data: this.constant(storage.data) });
    if (storage.kind !== "derived") return remember(storage);
    // Its launches name it, so it must be known before they are copied.
    const launches: ImageLaunch[] = [];
    const copy = remember({ ...storage, launches });
    for (const launch of storage.launches) {
      launches.push({ ...this.launch(launch), setup: this.setup(launch) });
      this.steps.set(launch, launches[launches.length - 1]);
    }
    return copy;
  };

  private readonly dense = ({ buffer, shape }: Dense): image.Dense => ({ buffer: this.buffer(buffer), shape });

  private block(steps: readonly Step[]): image.Step[] {
    return steps.map((step) => {
      const copy = this.step(step);
      this.steps.set(step, copy);
      return copy;
    });
  }

  private step(step: Step): image.Step {
    switch (step.kind) {
      case "launch":
        return this.launch(step);
      case "check":
      case "assign":
        return step;
      case "read":
      case "reserve":
        return { ...step, buffer: this.buffer(step.buffer) };
      case "swap":
        return { ...step, current: this.buffer(step.current), next: this.buffer(step.next) };
      case "routine":
        return { ...step, inputs: step.inputs.map(this.dense), outputs: step.outputs.map(this.dense) };
      case "branch":
        return { ...step, whenTrue: this.block(step.whenTrue), whenFalse: this.block(step.whenFalse) };
      case "while":
        return { ...step, body: this.block(step.body) };
    }
  }

  private launch({ kernel, buffers }: Launch): ImageLaunch {
    const indexChecks =
      this.checks.get(kernel) ??
      positionsOf(kernel).map(({ operation, assertion, dtype }) => ({
        operation,
        assertion,
        isSigned: kindOf(dtype) === "signed",
      }));
    this.checks.set(kernel, indexChecks);
    return { kind: "launch", buffers: buffers.map(this.buffer), indexChecks };
  }

  private setup(launch: Launch): Setup {
    const { key, kernel } = launch;
    const setup = this.setups.get(key) ?? {
      recipe: recipeOf(launch),
      elements: pointsOf(kernel.axes) as number,
      copy: stridedCopyIn(kernel),
    };
    this.setups.set(key, setup);
    return setup;
  }

  private constant(data: Constant): Constant {
    if (isSealed(data)) return data;
    const number = this.numbers.get(data.bytes);
    // A clone of a view would carry the whole of its buffer along.
    return number === undefined ? { ...data, bytes: data.bytes.slice() } : seal(data, number);
  }
}

/** Packing borrows its loops from a contraction, which numbers them otherwise in a variant with an axis of size 1. */
function recipeOf({ key, kernel }: Launch): string {
  if (kernel.kind !== "map") return key;
  const renamed = kernel.axes.map(({ name, extent }, i) => [name, axis(`loop$${i}`, extent)] as const);
  const canonical = reindex(kernel, {
    axes: new Map(renamed.map(([name, loop]) => [name, [loop]])),
    indices: new Map(renamed.map(([name, { index }]) => [name, index])),
  });
  return printKernel(canonical, signatureOf(canonical));
}

function stridedCopyIn({ kind, axes, store }: Kernel): StridedCopy | undefined {
  if (kind !== "map" || store.value.kind !== "load") return undefined;
  const [source, target] = [store.value.offset, store.offset];
  const isNumber = (size: Size | undefined): size is number => typeof size === "number";
  const loops = axes.flatMap(({ name, extent: trips }) => {
    const [sourceStep, targetStep] = [strideAlong(source, name), strideAlong(target, name)];
    return isNumber(trips) && isNumber(sourceStep) && isNumber(targetStep) ? { trips, sourceStep, targetStep } : [];
  });
  if (loops.length < axes.length) return undefined;
  return { sourceOffset: sz.constantOf(source), targetOffset: sz.constantOf(target), loops };
}
