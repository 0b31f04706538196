/** Scheduling for a CPU: kernels run as fusion leaves them, and contractions are fitted to its vector registers. */

import * as sz from "../graph/size.ts";
import type { Axis, ContractionKernel } from "../kernel/kernel.ts";
import { mergeAxes, splitAxes } from "../kernel/loops.ts";
import { byStride } from "../kernel/strides.ts";
import { launchChunks, suitsChunks } from "./attention-chunks.ts";
import { launchStrips, suitsStrips } from "./attention-strips.ts";
import { asReduction, packOperands } from "./contraction.ts";
import type { PlanBuffer } from "./plan.ts";
import { packQuantizedProduct } from "./quantized-product.ts";
import { findQuantizedProduct } from "./quantized-weights.ts";
import { describeBuffer, Recipe, type Structure, structureOf } from "./repeats.ts";
import { joinScatters } from "./scatter-joining.ts";
import { isEmpty, type Scheduler, type Strategy } from "./scheduler.ts";
import { withoutStridedReductions } from "./strided-reductions.ts";
import { chooseColumns, chooseRegisterTiling, chooseVectors } from "./tiling.ts";
import { type Processor, TUNINGS, type Tuning, type VectorInstructions } from "./tuning.ts";

/** The axis that a contraction's vectors run along, if any, and all its axes with that one last. */
interface Orientation {
  readonly columns: Axis | undefined;
  readonly nest: readonly Axis[];
}

/** It remembers what it has decided, so it serves for one graph. */
export function forCpu(instructions: VectorInstructions, tuning: Tuning): Strategy {
  const processor: Processor = { ...instructions, tuning };
  // Where wide vectors have fewer registers, they are AVX2's.
  const wideTuning = instructions.wide?.registers === instructions.registers ? tuning : TUNINGS.avx2;
  const processorFor = ({ product }: ContractionKernel): Processor =>
    product.operands[0].dtype === "float64"
      ? { ...processor, ...instructions.wide, isWide: true, tuning: wideTuning }
      : processor;
  const recipes = new Map<string, Recipe>();
  const orientations = new Map<string, Orientation>();
  const follow = (s: Scheduler, { key, buffers }: Structure, work: (recipe: Recipe) => void): void => {
    const recipe = recipes.get(key) ?? new Recipe(buffers);
    if (!recipes.has(key)) work(recipe);
    recipes.set(key, recipe);
    recipe.follow(s, buffers);
  };
  return {
    fusesAttention: (attention) => suitsStrips(attention) || suitsChunks(attention, processor.lanes),
    launchAttention: (s, kernel, attention) =>
      (suitsStrips(attention) ? launchStrips : launchChunks)(s, kernel, processor),
    polish: joinScatters,
    launch: (s, kernel) =>
      follow(s, structureOf(kernel), (recipe) =>
        recipe.launch(kernel.kind === "map" ? withoutStridedReductions(kernel, recipe) : kernel),
      ),
    launchContraction(s, trial, place): void {
      const { key, buffers } = structureOf(trial);
      const orientation = orientations.get(key) ?? orient(splitAxes(trial), processorFor(trial));
      orientations.set(key, orientation);
      const kernel = place(orientation.nest);
      const result = kernel.store.buffer as PlanBuffer;
      const destination = `${describeBuffer(result)} ${buffers.indexOf(result)} ${sz.keyOf(kernel.store.offset)}`;
      follow(s, { key: `${key}\n${destination}`, buffers: buffers.with(0, result) }, (recipe) =>
        fit(splitAxes(kernel), orientation, processorFor(trial), recipe),
      );
    },
  };
}

function orient(trial: ContractionKernel, processor: Processor): Orientation {
  const columns = chooseColumns(trial, processor);
  return { columns, nest: columns ? [...trial.axes.filter((axis) => axis !== columns), columns] : trial.axes };
}

function fit(kernel: ContractionKernel, orientation: Orientation, processor: Processor, recipe: Recipe): void {
  if (isEmpty(kernel)) return;
  const columns = kernel.axes.find(({ name }) => name === orientation.columns?.name);
  if (!columns) {
    recipe.launch(asReduction(kernel, recipe));
    return;
  }
  const vectors = chooseVectors(kernel.product, columns, processor);
  const quantized = !processor.isWide && findQuantizedProduct(kernel.product, kernel.axes, columns);
  const { product, panel } = quantized
    ? packQuantizedProduct(kernel, quantized, columns, vectors, processor, recipe)
    : packOperands(kernel, columns, vectors, processor, recipe);
  const others = byStride(kernel.axes, kernel.store.offset).filter((axis) => axis !== columns);
  const merged = mergeAxes({ ...kernel, axes: [...others, columns], product }, columns.name);
  recipe.submit({ ...merged, tiling: chooseRegisterTiling(merged, panel, processor) });
}
