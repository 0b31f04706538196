/** Sizes that follow a tensor's axes, so that a traced function serves every length. */

import { TensorkilnError } from "../error.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Expression, hold } from "./expression.ts";
import { spell } from "./plain-data.ts";
import { INSPECT } from "./print.ts";
import { asSeen, concreteSize } from "./scope.ts";
import { declareImmutable } from "./trees/containers.ts";

export type SizeLike = number | SymbolicSize;
/** A lone size stands for a shape of rank 1. */
export type ShapeLike = SizeLike | readonly SizeLike[];

/** A size in terms of the axes of tensors: each variable of `formula` is a key of `axes`. */
export interface SizeDefinition {
  readonly formula: Size;
  readonly axes: ReadonlyMap<string, readonly [tensor: Expression, axis: number]>;
}

export let definitionOf: (size: SymbolicSize) => SizeDefinition;
let fromDefinition: (definition: SizeDefinition) => SymbolicSize;

/** What `x.size(axis)` gives. It is accepted wherever a size or a scalar is. */
export class SymbolicSize {
  readonly #definition: SizeDefinition;

  static {
    declareImmutable(SymbolicSize);
    definitionOf = (size) => size.#definition;
    fromDefinition = (definition) => new SymbolicSize(definition);
  }

  private constructor(definition: SizeDefinition) {
    this.#definition = definition;
  }

  add(other: SizeLike): SymbolicSize {
    return this.#combine("add", sz.add, other);
  }

  sub(other: SizeLike): SymbolicSize {
    return this.#combine("sub", sz.sub, other);
  }

  mul(other: SizeLike): SymbolicSize {
    return this.#combine("mul", sz.mul, other);
  }

  /** Rounds down. The divisor is positive. */
  floorDiv(other: SizeLike): SymbolicSize {
    const { formula } = toSize("floorDiv", other).#definition;
    if (typeof formula !== "number" || formula > 0) return this.#combine("floorDiv", sz.floorDiv, other);
    throw new TensorkilnError("argument", `floorDiv: a size cannot be divided by ${formula}`);
  }

  /** The size as a number. Like reading `shape`, this makes `jit` trace again for another size. */
  valueOf(): number {
    const [first] = this.#definition.axes.values();
    return concreteSize(
      "size",
      substituteAxes(this.#definition, ({ shape }, axis) => shape[axis]),
      first?.[0].scope,
    );
  }

  toString(): string {
    return sz.keyOf(substituteAxes(this.#definition, ({ shape, scope }, axis) => asSeen(shape, scope)[axis]));
  }

  /** @internal */
  [INSPECT](): string {
    return `Size ${this.toString()}`;
  }

  #combine(operation: string, fn: (a: Size, b: Size) => Size, other: SizeLike): SymbolicSize {
    const [a, b] = [this.#definition, toSize(operation, other).#definition];
    return new SymbolicSize({ formula: fn(a.formula, b.formula), axes: new Map([...a.axes, ...b.axes]) });
  }
}

const NO_AXES: SizeDefinition["axes"] = new Map();

export function toSize(operation: string, size: SizeLike): SymbolicSize {
  if (size instanceof SymbolicSize) return size;
  // Adding zero turns -0 into 0.
  if (Number.isSafeInteger(size)) return fromDefinition({ formula: size + 0, axes: NO_AXES });
  throw new TensorkilnError("shape", `${operation}: a size must be a whole number or x.size(axis), not ${spell(size)}`);
}

export const toShape = (operation: string, shape: ShapeLike): SymbolicSize[] =>
  [shape].flat().map((size) => toSize(operation, size));

export function sizeOfAxis(tensor: Expression, axis: number): SymbolicSize {
  const size = tensor.shape[axis];
  if (typeof size === "number") return toSize("size", size);
  // The size outlives any disposal of the tensor.
  hold([tensor]);
  const name = `t${tensor.serial}_${axis}`;
  return fromDefinition({ formula: sz.symbol(name), axes: new Map([[name, [tensor, axis]]]) });
}

export const substituteAxes = (
  { formula, axes }: SizeDefinition,
  size: (tensor: Expression, axis: number) => Size,
): Size =>
  sz.substitute(formula, ({ key }) => {
    const source = axes.get(key);
    return source && size(...source);
  });
