/** Turns a function over graph values, such as those of `ops/`, into one over tensors. */

import { present } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { LEAST_SYMBOLIC_SIZE } from "../graph/facts.ts";
import type { Value } from "../graph/graph.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Polynomial, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { apply } from "./apply.ts";
import { sitesIn, sitesOfCall } from "./call-sites.ts";
import type { Expression, Step } from "./expression.ts";
import { Closure, Lambda } from "./lambda.ts";
import { type Skeleton, takeApart } from "./plain-data.ts";
import { definitionOf, SymbolicSize, substituteAxes } from "./size.ts";
import type { Tape } from "./tape.ts";
import { expressionOf, isTensor, type Tensor } from "./tensor.ts";
import { inheritWeakness, isStrongFloat, isWeak } from "./weak-floats.ts";

/**
 * The user's form of an argument type: a `Tensor` for each `Value`, a `SymbolicSize` for each `Size` and a `Lambda` for
 * each `Closure`, at any depth.
 */
export type Lifted<T> = T extends Value
  ? Tensor
  : T extends Polynomial
    ? SymbolicSize
    : T extends Closure
      ? Lambda
      : T extends object
        ? { [K in keyof T]: Lifted<T[K]> }
        : T;

type Hole = Tensor | SymbolicSize | Lambda;
type Build = (g: Builder, ...args: unknown[]) => Value | readonly Value[];

/** How an argument is made from a step's operands and sizes, which are given by position. */
type ArgumentSource =
  | { readonly kind: "operand"; readonly operand: number }
  | { readonly kind: "parameter"; readonly size: number; readonly sign: number }
  /** Each variable of the formula is a key of `axes`. */
  | {
      readonly kind: "formula";
      readonly formula: Size;
      readonly axes: ReadonlyMap<string, readonly [operand: number, axis: number]>;
    }
  | { readonly kind: "lambda"; readonly tape: Tape; readonly captures: readonly number[]; readonly firstSize: number };

const isHole = (value: unknown): value is Hole =>
  isTensor(value) || value instanceof SymbolicSize || value instanceof Lambda;

const isLambda = (hole: Hole): boolean => hole instanceof Lambda;

let liftCount = 0;

/**
 * `build` must depend on nothing but its arguments, which make up the step's key. Those that are neither tensors nor
 * symbolic sizes are compiled in, so each other value of one compiles again. A step that `isCostly` runs when it is called.
 */
export function liftMany<Args extends unknown[]>(
  name: string,
  build: (g: Builder, ...args: Args) => Value | readonly Value[],
  isCostly = false,
): (...args: Lifted<Args>) => Tensor[] {
  const id = `${name}#${liftCount++}`;
  const call = (holes: readonly Hole[], skeleton: Skeleton<unknown[]>): Tensor[] => {
    const { operands, sizes, sources } = parametersOf(name, holes);
    return apply(
      stepOf(name, id, build as Build, skeleton, sources, sizes),
      operands,
      isCostly || holes.some(isLambda),
    );
  };
  return (...args) => {
    const [holes, skeleton] = takeApart(args as unknown[], isHole);
    const results = call(holes, skeleton);
    const tensors = holes.filter(isTensor);
    if (!tensors.some(isStrongFloat) && tensors.some(isWeak) && !holes.some(isLambda)) {
      inheritWeakness(
        results,
        tensors,
        repeating(
          call,
          holes.map((hole) => (isTensor(hole) ? undefined : hole)),
          skeleton,
        ),
      );
    }
    return results;
  };
}

/**
 * Repeats the call with other tensors, which go where `sizes` has gaps. A function of its own, so that its closure keeps
 * no tensor alive.
 */
const repeating =
  (
    call: (holes: readonly Hole[], skeleton: Skeleton<unknown[]>) => Tensor[],
    sizes: readonly (Hole | undefined)[],
    skeleton: Skeleton<unknown[]>,
  ) =>
  (tensors: readonly Tensor[]): Tensor[] => {
    let next = 0;
    return call(
      sizes.map((size) => size ?? tensors[next++]),
      skeleton,
    );
  };

export function lift<Args extends unknown[]>(
  name: string,
  build: (g: Builder, ...args: Args) => Value,
): (...args: Lifted<Args>) => Tensor {
  const lifted = liftMany(name, build);
  return (...args) => lifted(...args)[0];
}

/** A call's tensors and numeric sizes, and how its arguments are made from them. */
interface CallParameters {
  readonly operands: readonly Expression[];
  readonly sizes: readonly number[];
  readonly sources: readonly ArgumentSource[];
}

/** Sizes given as numbers become parameters. A lazy program takes them as symbols, so a new size compiles nothing. */
function parametersOf(name: string, holes: readonly Hole[]): CallParameters {
  const operands: Expression[] = [];
  const sizes: number[] = [];
  const add = (operand: Expression): number => operands.push(operand) - 1;
  const sources = holes.map((hole): ArgumentSource => {
    if (isTensor(hole)) return { kind: "operand", operand: add(expressionOf(hole, name)) };
    if (hole instanceof Lambda) {
      const firstSize = sizes.length;
      for (const size of hole.tape.sizes) sizes.push(size);
      return { kind: "lambda", tape: hole.tape, captures: hole.captures.map(add), firstSize };
    }
    const size = definitionOf(hole);
    const given = size.formula;
    // 0, 1 and -1 have meanings of their own.
    if (typeof given === "number" && Math.abs(given) >= LEAST_SYMBOLIC_SIZE && Math.abs(given) < MAX_SYMBOL) {
      return { kind: "parameter", size: sizes.push(Math.abs(given)) - 1, sign: Math.sign(given) };
    }
    const axes = new Map<string, [operand: number, axis: number]>();
    const formula = substituteAxes(size, (tensor, axis) => {
      const operand = add(tensor);
      const variable = sz.symbol(`%${operand}[${axis}]`);
      axes.set(variable.key, [operand, axis]);
      return variable;
    });
    return { kind: "formula", formula, axes };
  });
  return { operands, sizes, sources };
}

/** A function of its own, so that the step's closure keeps no tensor alive. */
function stepOf(
  name: string,
  id: string,
  build: Build,
  skeleton: Skeleton<unknown[]>,
  sources: readonly ArgumentSource[],
  sizes: readonly number[],
): Step {
  return {
    name,
    key: `${id}${skeleton}[${sources.map(keyOf).join("|")}]`,
    sizes,
    sites: sitesOfCall(name).concat(
      sources.flatMap((source) => (source.kind === "lambda" ? sitesIn(source.tape) : [])),
    ),
    build: (g, operands, given) =>
      [build(g, ...skeleton.fill(sources.map((source) => fill(source, operands, given))))].flat(),
  };
}

function keyOf(source: ArgumentSource): string {
  switch (source.kind) {
    case "operand":
      return `%${source.operand}`;
    case "parameter":
      return source.sign < 0 ? "-size" : "size";
    case "formula":
      return sz.keyOf(source.formula);
    case "lambda":
      return `${source.tape.key}<${source.captures}>`;
  }
}

function fill(source: ArgumentSource, operands: readonly Value[], sizes: readonly Size[]): Value | Size | Closure {
  switch (source.kind) {
    case "operand":
      return operands[source.operand];
    case "parameter":
      return sz.mul(sizes[source.size], source.sign);
    case "formula":
      return sz.substitute(source.formula, ({ key }) => {
        const [operand, axis] = present(source.axes.get(key), `axis ${key}`);
        return operands[operand].shape[axis];
      });
    case "lambda": {
      const { tape, firstSize } = source;
      const captures = source.captures.map((operand) => operands[operand]);
      return new Closure(tape, captures, sizes.slice(firstSize, firstSize + tape.sizes.length));
    }
  }
}
