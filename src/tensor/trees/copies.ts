/**
 * A traced function gets a copy of each tree, with traced tensors in it. This file refuses the two cases where a copy
 * would behave differently: changing an instance, and using a tensor through a closure.
 */

import { TensorkilnError } from "../../error.ts";
import type { Expression } from "../expression.ts";
import { expressionOf, type Tensor } from "../tensor.ts";
import { contentsOf, formOf } from "./containers.ts";
import { flatten } from "./flatten.ts";
import { firstDifference } from "./matching.ts";
import type { Container, Structure } from "./structure.ts";

/** Calls `f` on a copy. A change to one of its instances would be lost, so it is refused unless `f` returns that one. */
export function callOnCopy<Tree, Result>(
  operation: string,
  structure: Structure<Tree>,
  tensors: readonly Tensor[],
  f: (copy: Tree) => Result,
): Result {
  const instances = new Map<Container, object>();
  const copy = structure.fill(tensors, instances);
  if (instances.size === 0) return f(copy);
  const watched = structure.visits().flatMap(({ part, path, around }) => {
    const instance = part.kind === "container" && !around.some(({ isInstance }) => isInstance) && instances.get(part);
    return instance ? { instance, path, before: flatten(operation, path, instance) } : [];
  });
  const result = f(copy);
  for (const { instance, path, before } of watched) {
    const changed = changeBetween(before, flatten(operation, path, instance));
    if (changed === undefined || reaches(result, instance)) continue;
    const problem = `the function changes ${changed}, but it has only a copy of the instance`;
    throw new TensorkilnError("argument", `${operation}: ${problem}. Return the instance, or the new value`);
  }
  return result;
}

type Flat = readonly [readonly Tensor[], Structure<unknown>];

function changeBetween([tensors, structure]: Flat, [newTensors, newStructure]: Flat): string | undefined {
  if (String(structure) !== String(newStructure)) return firstDifference(structure, newStructure, false);
  const replaced = tensors.findIndex((tensor, i) => tensor !== newTensors[i]);
  return replaced < 0 ? undefined : structure.pathTo(replaced);
}

function reaches(tree: unknown, target: object): boolean {
  const reached = new Set([tree]);
  // A set's iterator also visits what is added on the way.
  for (const value of reached) {
    if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) continue;
    for (const content of contentsOf(value, formOf(value))) reached.add(content.value);
  }
  return reached.has(target);
}

/**
 * In `{ w, apply: (x) => x.mul(w) }` the closure goes on using the original `w`, which a trace takes for a constant.
 * So a tensor that lies beside a function must not be among what the trace has captured.
 */
export function requireNoClosureOver(
  operation: string,
  structure: Structure<unknown>,
  originals: readonly (Tensor | undefined)[],
  captures: readonly Expression[],
): void {
  const captured = new Set(captures);
  const suspects = originals.map((tensor) => tensor !== undefined && captured.has(expressionOf(tensor, operation)));
  if (!suspects.includes(true)) return;
  const hasFunction = ({ form, slots }: Container): boolean =>
    form !== "array" && slots.some(({ part }) => part.kind === "static" && typeof part.value === "function");
  for (const { part, path, around } of structure.visits()) {
    if (part.kind !== "tensor" || !suspects[part.index] || !around.some(hasFunction)) continue;
    const problem = `${path} is used through a closure, where it counts as a constant`;
    throw new TensorkilnError(
      "argument",
      `${operation}: ${problem}. Read it from the argument, or from this in a method`,
    );
  }
}
