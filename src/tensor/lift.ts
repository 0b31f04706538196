/** Turns a function over graph values, such as those of `ops/`, into one over tensors. */

import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Polynomial, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { apply } from "./apply.ts";
import { dataExpression, type Expression, type Step } from "./expression.ts";
import { Closure, Lambda } from "./lambda.ts";
import { currentDevice } from "./scope.ts";
import { measureOf, SymbolicSize, substituteAxes } from "./size.ts";
import type { Tape } from "./tape.ts";
import { expressionOf, isTensor, Tensor } from "./tensor.ts";
import { type Skeleton, takeApart } from "./tree.ts";
import { inheritWeakness, isStrongFloat, isWeak } from "./weak-floats.ts";

/** Tensors stand for values, symbolic sizes for sizes, and lambdas for closures, at any depth. */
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

/** How an argument is made from a step's operands. A size's variables are `operand_axis`. */
type Filler =
  | { readonly operand: number }
  | { readonly size: Size }
  | { readonly tape: Tape; readonly captures: readonly number[] };

const isHole = (value: unknown): value is Hole =>
  value instanceof Tensor || value instanceof SymbolicSize || value instanceof Lambda;

const isLambda = (hole: Hole): boolean => hole instanceof Lambda;

let liftCount = 0;

/**
 * `build` must depend on nothing but its arguments, which make up the step's key. Those that are neither tensors nor
 * symbolic sizes are compiled in, so each other value of one compiles again.
 */
export function liftMany<Args extends unknown[]>(
  name: string,
  build: (g: Builder, ...args: Args) => Value | readonly Value[],
): (...args: Lifted<Args>) => Tensor[] {
  const id = `${name}#${liftCount++}`;
  const call = (holes: readonly Hole[], skeleton: Skeleton<unknown[]>): Tensor[] => {
    const { operands, fillers } = gatherOperands(name, holes);
    return apply(stepOf(name, id, build as Build, skeleton, fillers), operands, holes.some(isLambda));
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

/** The same call for other tensors, which go where `sizes` has gaps. Made here, where it can hold on to no tensor. */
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

/**
 * Sizes given as numbers become the axes of one more operand, which is empty. Where operands are inputs they are then
 * symbols, and a new size compiles nothing. Where operands are constants, as under `jit`, they are numbers again.
 */
function gatherOperands(name: string, holes: readonly Hole[]): { operands: Expression[]; fillers: Filler[] } {
  const operands: Expression[] = [];
  const add = (operand: Expression): number => operands.push(operand) - 1;
  const ruler = [0];
  const fillers = holes.map((hole): Filler => {
    if (hole instanceof Tensor) return { operand: add(expressionOf(hole, name)) };
    if (hole instanceof Lambda) return { tape: hole.tape, captures: hole.captures.map(add) };
    const measure = measureOf(hole);
    const { formula } = measure;
    if (typeof formula !== "number") {
      return { size: substituteAxes(measure, (tensor, axis) => sz.symbol(`${add(tensor)}_${axis}`)) };
    }
    // 0, 1 and -1 have meanings of their own.
    if (Math.abs(formula) < 2 || Math.abs(formula) >= MAX_SYMBOL) return { size: formula };
    return { size: sz.mul(sz.symbol(`-1_${ruler.push(Math.abs(formula)) - 1}`), Math.sign(formula)) };
  });
  if (ruler.length > 1) {
    add(
      dataExpression({ dtype: "uint8", shape: ruler, bytes: new Uint8Array() }, operands[0]?.device ?? currentDevice()),
    );
  }
  return { operands, fillers };
}

/** Made here, where the closure can hold on to no tensor. */
function stepOf(name: string, id: string, build: Build, skeleton: Skeleton<unknown[]>, fillers: Filler[]): Step {
  const spell = (filler: Filler): string => {
    if ("operand" in filler) return `%${filler.operand}`;
    return "size" in filler ? sz.keyOf(filler.size) : `${filler.tape.key}<${filler.captures}>`;
  };
  const fill = (filler: Filler, operands: readonly Value[]): Value | Size | Closure => {
    if ("operand" in filler) return operands[filler.operand];
    if ("tape" in filler) {
      return new Closure(
        filler.tape,
        filler.captures.map((operand) => operands[operand]),
      );
    }
    return sz.substitute(filler.size, ({ key }) => {
      const [operand, axis] = key.split("_").map(Number);
      return operands.at(operand)?.shape[axis];
    });
  };
  return {
    name,
    key: `${id}${skeleton}[${fillers.map(spell).join("|")}]`,
    build: (g, operands) => [build(g, ...skeleton.fill(fillers.map((filler) => fill(filler, operands))))].flat(),
  };
}
