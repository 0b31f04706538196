/** Scheduling for a CPU: kernels run as fusion leaves them, and contractions are fitted to its vector registers. */

import * as sz from "../graph/size.ts";
import type { Axis, Contraction, Kernel, Product } from "../kernel/kernel.ts";
import { mergeAxes, splitAxes } from "../kernel/loops.ts";
import { byStride } from "../kernel/strides.ts";
import { asReduction, chooseColumns, chooseRows, tile, type VectorUnit } from "./contraction.ts";
import { withoutCrosswiseReductions } from "./crosswise.ts";
import { chooseStored } from "./fusion.ts";
import type { PlanBuffer } from "./plan.ts";
import { describeBuffer, Recipe, type Structure, structureOf } from "./repeats.ts";
import { joinScatters } from "./scatters.ts";
import type { Scheduler, Strategy } from "./scheduler.ts";

/** The axis that a contraction's vectors run along, if any, and all its axes with that one last. */
interface Orientation {
  readonly columns: Axis | undefined;
  readonly nest: readonly Axis[];
}

/** It remembers what it has decided, so it serves for one graph. */
export function forCpu(unit: VectorUnit): Strategy {
  const recipes = new Map<string, Recipe>();
  const orientations = new Map<string, Orientation>();
  const follow = (s: Scheduler, { key, buffers }: Structure, work: (recipe: Recipe) => void): void => {
    const recipe = recipes.get(key) ?? new Recipe(buffers);
    if (!recipes.has(key)) work(recipe);
    recipes.set(key, recipe);
    recipe.follow(s, buffers);
  };
  return {
    chooseStored: (s, graph) => chooseStored(graph, s.traits),
    polish: joinScatters,
    launch: (s, kernel) =>
      follow(s, structureOf(kernel), (recipe) => recipe.launch(withoutCrosswiseReductions(kernel, recipe))),
    launchContraction(s, trial, place): void {
      const { key, buffers } = structureOf(trial);
      const orientation = orientations.get(key) ?? orient(splitAxes(trial), unit);
      orientations.set(key, orientation);
      const kernel = place(orientation.nest);
      const result = kernel.store.buffer as PlanBuffer;
      const destination = `${describeBuffer(result)} ${buffers.indexOf(result)} ${sz.keyOf(kernel.store.offset)}`;
      follow(s, { key: `${key}\n${destination}`, buffers: buffers.with(0, result) }, (recipe) =>
        fit(splitAxes(kernel), orientation, unit, recipe),
      );
    },
  };
}

function orient(trial: Kernel, unit: VectorUnit): Orientation {
  const columns = chooseColumns(trial, trial.contraction as Product, unit);
  return { columns, nest: columns ? [...trial.axes.filter((axis) => axis !== columns), columns] : trial.axes };
}

function fit(kernel: Kernel, orientation: Orientation, unit: VectorUnit, recipe: Recipe): void {
  const product = kernel.contraction as Product;
  const columns = kernel.axes.find(({ name }) => name === orientation.columns?.name);
  if (!columns) {
    recipe.launch(asReduction(kernel, product, recipe));
    return;
  }
  const others = byStride(kernel.axes, kernel.store.offset).filter((axis) => axis !== columns);
  const merged = mergeAxes({
    ...kernel,
    axes: [...others, columns],
    contraction: tile(kernel.axes, product, columns, unit, recipe),
  });
  const tiled = merged.contraction as Contraction;
  const contraction: Contraction = { ...tiled, rows: chooseRows(merged.axes, tiled) };
  recipe.submit({ ...merged, contraction });
}
