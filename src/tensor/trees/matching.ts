/** Trees that must be alike, such as parameters and their gradients, or a loop's state before and after a trip. */

import { TensorkilnError } from "../../error.ts";
import { requireFunction } from "../arguments.ts";
import type { Tensor } from "../tensor.ts";
import { type FlattenOptions, flatten } from "./flatten.ts";
import { isInInstance, labelOf, type Structure, type Visit } from "./structure.ts";

export interface MatchOptions extends FlattenOptions {
  /** Inside an instance, only the places of tensors must agree. A gradient does not have its layer's settings. */
  readonly ignoreSettings?: boolean;
}

/** The tensors of `tree`, which must have the structure `expected`. */
export function tensorsLike(
  operation: string,
  tree: unknown,
  expected: Structure<unknown>,
  options: MatchOptions = {},
): Tensor[] {
  const [tensors, structure] = flatten(operation, expected.name, tree, options);
  if (String(structure) === String(expected)) return tensors;
  const path = firstDifference(expected, structure, options.ignoreSettings ?? false);
  if (path === undefined) return tensors;
  const problem = `expected the structure ${expected}, not ${structure}`;
  throw new TensorkilnError("shape", `${operation}: ${problem}${path === expected.name ? "" : `; see ${path}`}`);
}

/** The path to a part that only one of them has, or that is not the same in both. */
export function firstDifference(
  a: Structure<unknown>,
  b: Structure<unknown>,
  ignoreSettings: boolean,
): string | undefined {
  const matters = (visit: Visit): boolean => !ignoreSettings || visit.part.kind === "tensor" || !isInInstance(visit);
  const label = ({ part }: Visit): string => (part.kind === "container" ? part.form : "") + labelOf(part);
  const [first, second] = [a, b].map(
    (structure) => new Map(structure.visits().flatMap((visit) => (matters(visit) ? [[visit.path, label(visit)]] : []))),
  );
  return [...first.keys(), ...second.keys()].find((path) => first.get(path) !== second.get(path));
}

/** Applies `f` to each tensor of a tree, along with its counterparts in other trees of the same structure. */
export function mapTensors<Tree>(f: (...tensors: Tensor[]) => Tensor, tree: Tree, ...others: Tree[]): Tree {
  requireFunction("mapTensors", "the first argument", f);
  const [tensors, structure] = flatten("mapTensors", "tree", tree);
  const columns = others.map((other) => tensorsLike("mapTensors", other, structure, { ignoreSettings: true }));
  return structure.fill(tensors.map((tensor, i) => f(tensor, ...columns.map((column) => column[i]))));
}
