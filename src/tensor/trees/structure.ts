/**
 * A tree is whatever holds tensors: arrays, plain objects, Maps, Sets and class instances, nested in any way. Its
 * structure is the tree with the tensors taken out. Every other leaf is static, and stays in the structure.
 */

import { identityOf, spell } from "../plain-data.ts";
import { Accessor, emptyContainer, type Form, isBuiltIn, type Place, put, stepTo } from "./containers.ts";

export type Part =
  | { readonly kind: "tensor"; readonly index: number }
  | { readonly kind: "static"; readonly value: unknown }
  /** An instance that has been met before, or any container inside itself. */
  | { readonly kind: "alias"; readonly of: Container }
  | Container;

export interface Slot extends Place {
  readonly part: Part;
}

export interface Container {
  readonly kind: "container";
  /** Counts the containers of one tree, for aliases to name them by. */
  readonly number: number;
  readonly form: Form;
  readonly prototype: object | null;
  readonly isInstance: boolean;
  /** In the container's own order. */
  slots: readonly Slot[];
  /** The object itself, if it leads to no tensor and so needs no copy. Plain arrays and objects are always copied. */
  constant: object | undefined;
}

/** A part, and how it is reached. */
export interface Visit {
  readonly part: Part;
  readonly path: string;
  /** The containers around it, outermost first. */
  readonly around: readonly Container[];
}

export const isInInstance = ({ around }: Visit): boolean => around.some(({ isInstance }) => isInstance);

/** It keeps none of the tree's tensors alive. */
export class Structure<Tree> {
  /** What paths start with, such as `arguments`. */
  readonly name: string;
  readonly root: Part;

  constructor(name: string, root: Part) {
    this.name = name;
    this.root = root;
  }

  /** A new tree with these tensors. `instances` gets each instance that is made, by its part. */
  fill(tensors: readonly unknown[], instances: Map<Container, object> = new Map()): Tree {
    const made = new Map<Container, object>();
    const build = (part: Part): unknown => {
      if (part.kind === "tensor") return tensors[part.index];
      if (part.kind === "static") return part.value;
      if (part.kind === "alias") return made.get(part.of) ?? build(part.of);
      if (part.constant) return part.constant;
      if (made.has(part)) return made.get(part);
      const container = emptyContainer(part.form, part.prototype);
      made.set(part, container);
      if (part.isInstance) instances.set(part, container);
      for (const slot of part.slots) put(container, part.form, slot, build(slot.part));
      return container;
    };
    return build(this.root) as Tree;
  }

  /** Every part, each container before its contents. */
  visits(): Visit[] {
    return visitsFrom(this.root, this.name);
  }

  pathTo(index: number): string {
    return this.visits().find(({ part }) => part.kind === "tensor" && part.index === index)?.path ?? this.name;
  }

  /** Equal for trees that no function can tell apart but by their tensors. */
  get key(): string {
    return keyOf(this.root);
  }

  /** Fit for a message. The order of fields and the identity of constants make no difference to it. */
  toString(): string {
    return spellPart(this.root);
  }
}

export function visitsFrom(root: Part, name: string): Visit[] {
  const visits: Visit[] = [];
  const visit = (part: Part, path: string, around: readonly Container[]): void => {
    visits.push({ part, path, around });
    if (part.kind !== "container") return;
    const inside = [...around, part];
    for (const slot of part.slots) visit(slot.part, path + stepTo(part.form, slot), inside);
  };
  visit(root, name, []);
  return visits;
}

/** The positions of a container's tensors among those of its tree, without those that it reaches by an alias. */
export const indicesIn = (part: Part): number[] =>
  part.kind === "tensor"
    ? [part.index]
    : part.kind === "container"
      ? part.slots.flatMap(({ part }) => indicesIn(part))
      : [];

/** A part without its contents. */
export function labelOf(part: Part): string {
  if (part.kind === "tensor") return "tensor";
  if (part.kind === "alias") return `container ${part.of.number} again`;
  if (part.kind === "static") return part.value instanceof Accessor ? "getter" : spell(part.value);
  const { constant, form, isInstance, prototype } = part;
  if (constant && form === "object" && isBuiltIn(constant)) return spell(constant);
  if (isInstance && prototype) return `${prototype.constructor?.name} #${identityOf(prototype)}`;
  return form === "map" ? "Map" : form === "set" ? "Set" : "";
}

/** Each call of a `jit` function needs one, so it is made for speed and not for reading. */
function keyOf(part: Part): string {
  if (part.kind !== "container") return part.kind === "tensor" ? "%" : labelOf(part);
  const isList = part.form === "array" || part.form === "set";
  let text = `${labelOf(part)}${part.constant ? `#${identityOf(part.constant)}` : ""}${isList ? "[" : "{"}`;
  for (const { kind, key, part: inner } of part.slots) {
    // With its length in front, a name needs no quoting.
    if (!isList || kind !== "item") text += typeof key === "string" ? `${key.length}'${key}` : `${spell(key)}:`;
    text += `${keyOf(inner)},`;
  }
  return `${text}}`;
}

function spellPart(part: Part): string {
  const label = labelOf(part);
  if (part.kind !== "container") return label;
  const isList = part.form === "array" || part.form === "set";
  const slots = part.slots.map(({ kind, key, part }) =>
    isList && kind === "item" ? spellPart(part) : `${spell(key)}: ${spellPart(part)}`,
  );
  return `${label && `${label} `}${isList ? `[${slots.join(", ")}]` : `{${slots.sort().join(", ")}}`}`;
}
