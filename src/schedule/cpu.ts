/** Scheduling for a CPU: kernels run as fusion leaves them, and contractions are fitted to its vector registers. */

import type { Axis, Contraction, Kernel, Product } from "../kernel/kernel.ts";
import { mergeAxes, simplifyLoops, splitAxes } from "../kernel/loops.ts";
import { byStride } from "../kernel/strides.ts";
import { asReduction, chooseColumns, chooseRows, tile, type VectorUnit } from "./contraction.ts";
import { chooseStored } from "./fusion.ts";
import type { Scheduler, Strategy } from "./scheduler.ts";

export const forCpu = (unit: VectorUnit): Strategy => ({
  chooseStored: (s, graph) => chooseStored(graph, s.traits),
  launch: (s, kernel) => s.submit(simplifyLoops(kernel)),
  launchContraction: (s, trial, place) => launchContraction(s, splitAxes(trial), place, unit),
});

function launchContraction(
  s: Scheduler,
  trial: Kernel,
  place: (nest: readonly Axis[]) => Kernel,
  unit: VectorUnit,
): void {
  const chosen = chooseColumns(trial, trial.contraction as Product, unit);
  const kernel = splitAxes(place(chosen ? [...trial.axes.filter((axis) => axis !== chosen), chosen] : trial.axes));
  const product = kernel.contraction as Product;
  const columns = kernel.axes.find(({ name }) => name === chosen?.name);
  if (!columns) {
    s.launch(asReduction(kernel, product, s));
    return;
  }
  const others = byStride(kernel.axes, kernel.store.offset).filter((axis) => axis !== columns);
  const merged = mergeAxes({
    ...kernel,
    axes: [...others, columns],
    contraction: tile(kernel.axes, product, columns, unit, s),
  });
  const tiled = merged.contraction as Contraction;
  const contraction: Contraction = { ...tiled, rows: chooseRows(merged.axes, tiled) };
  s.submit({ ...merged, contraction });
}
