/** Takes a tree apart into its tensors and its structure. What could hide a tensor from this is refused, by its path. */

import { TensorkilnError } from "../../error.ts";
import { isTensor, type Tensor } from "../tensor.ts";
import { spell } from "../tree.ts";
import {
  Accessor,
  type Content,
  contentsOf,
  type Form,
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

class Flattening {
  readonly tensors: Tensor[] = [];
  private readonly operation: string;
  private readonly name: string;
  private readonly options: FlattenOptions;
  /** The instances so far, and the containers that are being visited. */
  private readonly met: Map<object, Container> = new Map();
  private readonly steps: [Form, Place][] = [];
  private containerCount = 0;
  /** The least number of a container, not a constant, that an alias has led to from within the current one. */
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
    const earlier = this.met.get(value);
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
    const [tensorsBefore, aliasBefore] = [this.tensors.length, this.earliestAlias];
    this.earliestAlias = Infinity;
    this.met.set(object, container);
    const contents = contentsOf(object, form);
    container.slots = this.slotsFor(form, contents, inInstance || container.isInstance);
    // Plain data has no identity: the same array in two places is two arrays.
    if (!container.isInstance) this.met.delete(object);

    const leadsToTensors = this.tensors.length > tensorsBefore || this.earliestAlias < container.number;
    if (!leadsToTensors && (container.isInstance || form === "map" || form === "set")) container.constant = object;
    this.earliestAlias = Math.min(this.earliestAlias, aliasBefore);
    if (container.isInstance) this.requireTransparent(object, container, contents);
    return container;
  }

  /** Tensors are numbered in the order of their keys, so the order in which fields were written does not matter. */
  private slotsFor(form: Form, contents: readonly Content[], inInstance: boolean): Slot[] {
    const order = contents.map((_, i) => i);
    if (form === "object" || form === "map") {
      const names = contents.map(({ key }) => (typeof key === "string" ? key : spell(key)));
      order.sort((a, b) => Number(names[a] > names[b]) - Number(names[a] < names[b]));
    }
    const slots = new Array<Slot>(contents.length);
    for (const i of order) {
      const { kind, key, value } = contents[i];
      if (isTensor(key)) this.refuse("has a tensor for a key, which its copy would not have");
      if (this.options.apart && this.steps.length === 0) this.met.clear();
      this.steps.push([form, contents[i]]);
      slots[i] = { kind, key, part: this.visit(value, inInstance) };
      this.steps.pop();
    }
    return slots;
  }

  private requireTransparent(instance: object, { prototype, constant }: Container, contents: readonly Content[]): void {
    if (instance instanceof WeakMap || instance instanceof WeakRef) {
      this.refuse(`is a weak reference, whose contents cannot be seen. ${MAKE_VISIBLE}`);
    }
    if (hasPrivateMembers(prototype) && !(constant && isBuiltIn(instance))) {
      this.refuse(`has #private members, which cannot be seen or copied. ${MAKE_VISIBLE}`);
    }
    const bound = constant ? undefined : contents.find(({ value }) => isBoundTo(instance, value));
    if (bound === undefined) return;
    this.steps.push(["object", bound]);
    this.refuse("is bound to its instance, so in a copy it would still use the old tensors. Make it a method");
  }

  private refuse(problem: string): never {
    const path = this.name + this.steps.map(([form, place]) => stepTo(form, place)).join("");
    throw new TensorkilnError("argument", `${this.operation}: ${path} ${problem}`);
  }
}
