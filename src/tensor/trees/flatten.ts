/** Takes a tree apart into its tensors and its structure. What could hide a tensor from this is refused, by its path. */

import { TensorkilnError } from "../../error.ts";
import { spell } from "../plain-data.ts";
import { isTensor, type Tensor } from "../tensor.ts";
import {
  Accessor,
  type Content,
  contentsOf,
  formOf,
  hasPrivateMembers,
  isBoundTo,
  isBuiltIn,
  isImmutable,
  isInstance,
  type Place,
  stepTo,
} from "./containers.ts";
import { type Container, type Part, type Slot, Structure } from "./structure.ts";

export interface FlattenOptions {
  /** The tree is a list of arguments, and an instance that two of them share counts once in each. */
  readonly apart?: boolean;
  /** May make a tensor of a static leaf. Those inside an instance are its settings, and are left alone. */
  readonly convert?: (leaf: unknown) => unknown;
}

/** `name` is what the paths in messages start with. */
export function flatten<Tree>(
  operation: string,
  name: string,
  tree: Tree,
  options: FlattenOptions = {},
): [Tensor[], Structure<Tree>] {
  const flattening = new Flattening(operation, name, options);
  const root = flattening.visit(tree, false);
  return [flattening.tensors, new Structure(name, root)];
}

const MAKE_VISIBLE = "Keep tensors in ordinary fields, or let the function capture what is not to change";

/** A container that is being visited, and the place in it that the visit has reached. */
interface Step {
  readonly object: object;
  readonly container: Container;
  place: Place;
}

class Flattening {
  readonly tensors: Tensor[] = [];
  private readonly operation: string;
  private readonly name: string;
  private readonly options: FlattenOptions;
  private readonly instances: Map<object, Container> = new Map();
  /** From the root to the value that is being visited. */
  private readonly path: Step[] = [];
  private containerCount = 0;
  /**
   * The lowest `number` among the containers with tensors that the current one refers to. If that is lower than its own,
   * it leads to tensors outside itself, and so needs copying.
   */
  private earliestAlias = Infinity;

  constructor(operation: string, name: string, options: FlattenOptions) {
    this.operation = operation;
    this.name = name;
    this.options = options;
  }

  visit(given: unknown, inInstance: boolean): Part {
    const value = this.options.convert && !inInstance ? this.options.convert(given) : given;
    if (isTensor(value)) return { kind: "tensor", index: this.tensors.push(value) - 1 };
    if (typeof value === "function" && Object.values(value).some(isTensor)) {
      this.refuse(`is a function with tensors for properties, and cannot be copied. ${MAKE_VISIBLE}`);
    }
    if (typeof value !== "object" || value === null) return { kind: "static", value };
    if (ArrayBuffer.isView(value) || value instanceof Accessor || isImmutable(value)) return { kind: "static", value };
    // Plain data has no identity: the same array in two places is two arrays, unless it is inside itself.
    const earlier = this.instances.get(value) ?? this.path.find(({ object }) => object === value)?.container;
    if (earlier === undefined) return this.enter(value, inInstance);
    if (!earlier.constant) this.earliestAlias = Math.min(this.earliestAlias, earlier.number);
    return { kind: "alias", of: earlier };
  }

  private enter(object: object, inInstance: boolean): Container {
    const form = formOf(object);
    const container: Container = {
      kind: "container",
      number: this.containerCount++,
      form,
      prototype: Object.getPrototypeOf(object),
      isInstance: isInstance(object, form),
      slots: [],
      constant: undefined,
    };
    const tensorsBefore = this.tensors.length;
    const aliasBefore = this.earliestAlias;
    this.earliestAlias = Infinity;
    if (container.isInstance) this.instances.set(object, container);
    const contents = contentsOf(object, form);
    container.slots = this.slotsFor(object, container, contents, inInstance || container.isInstance);

    const leadsToTensors = this.tensors.length > tensorsBefore || this.earliestAlias < container.number;
    if (!leadsToTensors && (container.isInstance || form === "map" || form === "set")) container.constant = object;
    this.earliestAlias = Math.min(this.earliestAlias, aliasBefore);
    if (container.isInstance) this.requireTransparent(object, container, contents);
    return container;
  }

  /** Tensors are numbered in the order of their keys, so the order in which fields were written does not matter. */
  private slotsFor(object: object, container: Container, contents: readonly Content[], inInstance: boolean): Slot[] {
    const order = container.form === "object" || container.form === "map" ? orderByKey(contents) : undefined;
    const keepsApart = this.options.apart && this.path.length === 0;
    const step = { object, container, place: contents[0] };
    const slots = new Array<Slot>(contents.length);
    for (let n = 0; n < contents.length; n++) {
      const i = order ? order[n] : n;
      const { kind, key, value } = contents[i];
      if (isTensor(key)) this.refuse("has a tensor for a key, which its copy would not have");
      if (keepsApart) this.instances.clear();
      step.place = contents[i];
      this.path.push(step);
      slots[i] = { kind, key, part: this.visit(value, inInstance) };
      this.path.pop();
    }
    return slots;
  }

  private requireTransparent(instance: object, container: Container, contents: readonly Content[]): void {
    const { prototype, constant } = container;
    if (instance instanceof WeakMap || instance instanceof WeakRef) {
      this.refuse(`is a weak reference, whose contents cannot be seen. ${MAKE_VISIBLE}`);
    }
    if (hasPrivateMembers(prototype) && !(constant && isBuiltIn(instance))) {
      this.refuse(`has #private members, which cannot be seen or copied. ${MAKE_VISIBLE}`);
    }
    const bound = constant ? undefined : contents.find(({ value }) => isBoundTo(instance, value));
    if (bound === undefined) return;
    this.path.push({ object: instance, container, place: bound });
    this.refuse("is bound to its instance, so in a copy it would still use the old tensors. Make it a method");
  }

  private refuse(problem: string): never {
    const path = this.name + this.path.map(({ container, place }) => stepTo(container.form, place)).join("");
    throw new TensorkilnError("argument", `${this.operation}: ${path} ${problem}`);
  }
}

/** Up to this many keys, an insertion sort has finished before `Array.sort` has set itself up. */
const FEW_KEYS = 8;

/** The positions of the contents, sorted by their keys. */
function orderByKey(contents: readonly Content[]): number[] {
  const names = contents.map(({ key }) => (typeof key === "string" ? key : spell(key)));
  const order = names.map((_, i) => i);
  if (names.length > FEW_KEYS) return order.sort((a, b) => (names[a] < names[b] ? -1 : Number(names[a] > names[b])));
  for (let i = 1; i < order.length; i++) {
    let at = i;
    for (; at > 0 && names[order[at - 1]] > names[i]; at--) order[at] = order[at - 1];
    order[at] = i;
  }
  return order;
}
