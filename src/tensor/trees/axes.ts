/** Finds the axis that `vmap` goes along in each tensor of a tree. */

import { TensorkilnError } from "../../error.ts";
import { spell } from "../plain-data.ts";
import { stepTo } from "./containers.ts";
import { type Container, indicesIn, type Part, type Structure } from "./structure.ts";

/** An axis for all the tensors of a tree, or a tree of such for its parts. `null` is for what is not mapped. */
export type AxisTree = number | null | readonly AxisTree[] | { readonly [name: string]: AxisTree };

/** The axis of each tensor, in order. An instance's fields need no entry unless they hold tensors. */
export function axesFor(role: "inAxes" | "outAxes", tree: AxisTree, structure: Structure<unknown>): (number | null)[] {
  const found: (number | null)[] = [];
  const given = new Map<Container, string>();
  const fail = (problem: string): never => {
    throw new TensorkilnError("argument", `vmap: ${problem}`);
  };
  const visit = (axes: AxisTree | undefined, part: Part, path: string, inInstance: boolean): void => {
    const isAxis = typeof axes === "number" || axes === null;
    const mismatch = (): never => fail(`${role} ${spell(axes)} does not match ${path}, in ${structure}`);
    if (part.kind === "alias") {
      if (!part.of.constant && (given.get(part.of) ?? spell(axes)) !== spell(axes))
        fail(`${path} is an instance that is there twice, and ${role} must be the same for both`);
      return;
    }
    if (role === "inAxes" && typeof axes === "number" && !inInstance && part !== structure.root && isNumberList(part)) {
      fail(`${path} is not a tensor, so it cannot be mapped. Make it one, or share it with null in inAxes`);
    }
    if (part.kind !== "container") {
      if (!isAxis) mismatch();
      else if (part.kind === "tensor") found[part.index] = axes;
      return;
    }
    given.set(part, spell(axes));
    const entries = new Map(isAxis ? [] : Object.entries(typeof axes === "object" ? axes : mismatch()));
    if ([...entries.keys()].some((name) => !part.slots.some(({ key }) => String(key) === name))) mismatch();
    for (const slot of part.slots) {
      const inner = isAxis ? axes : entries.get(String(slot.key));
      if (inner === undefined && part.isInstance && indicesIn(slot.part).length === 0) continue;
      if (inner === undefined) mismatch();
      visit(inner, slot.part, path + stepTo(part.form, slot), inInstance || part.isInstance);
    }
  };
  visit(tree, structure.root, structure.name, false);
  return found;
}

/**
 * Whether it is an array of numbers. Operations accept one as a tensor, but `vmap` cannot map it: each example would get
 * the whole array, and not its row.
 */
export function isNumberList(part: Part): boolean {
  if (part.kind === "static") return ArrayBuffer.isView(part.value);
  const isNumber = (item: Part): boolean => item.kind === "static" && typeof item.value === "number";
  if (part.kind !== "container" || part.form !== "array" || part.slots.length === 0) return false;
  return part.slots.every(({ part }) => isNumber(part) || isNumberList(part));
}
