/** The function transforms. Each traces its function, and hands the graph to a pass of `transforms/`. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { type DType, isFloat } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import * as ops from "../ops/index.ts";
import { pushForward } from "../transforms/jvp.ts";
import { pullBack } from "../transforms/vjp.ts";
import { batch } from "../transforms/vmap.ts";
import { optionsOf, requireFunction, requireNoMore } from "./arguments.ts";
import { type Closure, type Traced, traceLambda } from "./lambda.ts";
import { liftMany } from "./lift.ts";
import { cast, deviceAmong, toTensor } from "./operands.ts";
import { spell } from "./plain-data.ts";
import { expressionOf, isTensor, type Tensor, typeOf } from "./tensor.ts";
import { type AxisTree, axesFor } from "./trees/axes.ts";
import { callOnCopy, requireNoClosureOver } from "./trees/copies.ts";
import { derivativeOf, requireNoNumbers } from "./trees/derivatives.ts";
import { flatten } from "./trees/flatten.ts";
import { tensorsLike } from "./trees/matching.ts";
import type { Structure } from "./trees/structure.ts";

export interface GradOptions {
  /** The argument to differentiate by, 0 by default. A list of them gives a list of gradients. */
  readonly argnums?: number | readonly number[];
  /** The function returns `[value, aux]`, and `aux` is passed on without being differentiated. */
  readonly hasAux?: boolean;
}

/** The structure of the arguments that `argnums` chooses. */
export type Gradient<Args extends unknown[], Options> = Options extends { readonly argnums: infer Chosen }
  ? Chosen extends number
    ? Args[Chosen]
    : { -readonly [K in keyof Chosen]: Args[Chosen[K] & number] }
  : Args[0];

/** `Main`, paired with the second of the results if `hasAux` is set. */
export type WithAux<Main, Result, Options> = Options extends { readonly hasAux: true }
  ? [Main, Result extends readonly [unknown, infer Aux] ? Aux : Result extends readonly (infer Aux)[] ? Aux : never]
  : Main;

/** A function, traced for differentiation by all the tensors of its arguments. */
interface Differentiable<Args, Result> extends Traced<Result> {
  readonly tensors: Tensor[];
  readonly args: Structure<Args>;
}

/** An argument that is itself a number can only be meant as a scalar tensor. */
const numbersAsTensors = <Args extends unknown[]>(operation: string, args: Args, dtype?: DType): Args =>
  args.map((arg) => (typeof arg === "number" ? toTensor(operation, arg, dtype) : arg)) as Args;

/** Numbers become float32 tensors, unless the function turns out to compute in float64: then it is traced again. */
function traceOver<Args extends unknown[], Result>(
  operation: string,
  given: Args,
  f: (args: Args) => Result,
  dtype: DType = "float32",
): Differentiable<Args, Result> {
  const [tensors, args] = flatten(operation, "arguments", numbersAsTensors(operation, given, dtype), { apart: true });
  requireNoNumbers(operation, args);
  const parameters = tensors.map((tensor) => typeOf(operation, tensor));
  const traced = traceLambda({ operation, device: deviceAmong(operation, tensors), parameters }, (copies) =>
    callOnCopy(operation, args, copies, f),
  );
  requireNoClosureOver(operation, args, tensors, traced.lambda.captures);
  const needsMore = dtype === "float32" && traced.types.some((type) => type.dtype === "float64");
  if (needsMore && given.some((arg) => typeof arg === "number")) return traceOver(operation, given, f, "float64");
  // Not a spread, for which V8 makes a new hidden class on every call.
  return { lambda: traced.lambda, structure: traced.structure, types: traced.types, tensors, args };
}

const gradientStep = liftMany("grad", (g: Builder, f: Closure, args: Value[]) => {
  const graph = f.graph(g.facts, args);
  const seed = g.full(graph.outputs[0].dtype, [], 1);
  const { outputs, cotangents } = pullBack(g, graph, [...args, ...f.captures], args.length, [seed]);
  return [...cotangents, ...outputs];
});

/** Gives `[value, gradient]` for a function with a scalar result. With `hasAux` the value is `[value, aux]`. */
export function valueAndGrad<Args extends unknown[], Result, const Options extends GradOptions = object>(
  f: (...args: Args) => Result,
  options?: Options,
): (...args: Args) => [Result, Gradient<Args, Options>] {
  requireFunction("grad", "the first argument", f);
  const { argnums = 0, hasAux = false } = optionsOf<GradOptions>("grad", options, {
    argnums: "any",
    hasAux: "boolean",
  });
  const positions = [argnums].flat();
  return (...args) => {
    if (positions.some((position, i) => !Object.hasOwn(args, position) || positions.indexOf(position) !== i)) {
      throw new TensorkilnError("argument", `grad: argnums ${spell(argnums)} does not fit ${args.length} arguments`);
    }
    // The others are left out, and the chosen keep their positions for the paths in messages.
    const chosen = args.map((arg, i) => (positions.includes(i) ? arg : undefined));
    const traced = traceOver("grad", chosen, (copies) => {
      requireDifferentiable(...flatten("grad", "arguments", copies));
      const result = f(...(args.map((arg, i) => (positions.includes(i) ? copies[i] : arg)) as Args));
      requireScalar(result, hasAux);
      return result;
    });
    const results = gradientStep(traced.lambda, traced.tensors);
    const gradients = derivativeOf("grad", traced.args).fill(results);
    const gradient = typeof argnums === "number" ? gradients[argnums] : positions.map((i) => gradients[i]);
    return [traced.structure.fill(results.slice(traced.tensors.length)), gradient as Gradient<Args, Options>];
  };
}

/** The gradient of a function with a scalar result, in the structure of the argument. With `hasAux`, `[gradient, aux]`. */
export function grad<Args extends unknown[], Result, const Options extends GradOptions = object>(
  f: (...args: Args) => Result,
  options?: Options,
): (...args: Args) => WithAux<Gradient<Args, Options>, Result, Options> {
  const both = valueAndGrad(f, options);
  return (...args) => {
    const [value, gradient] = both(...args);
    const result = options?.hasAux ? [gradient, (value as unknown[])[1]] : gradient;
    return result as WithAux<Gradient<Args, Options>, Result, Options>;
  };
}

function requireDifferentiable(tensors: readonly Tensor[], args: Structure<unknown>): void {
  if (tensors.length === 0) throw new TensorkilnError("argument", `grad: there is no tensor in ${args}`);
  const other = tensors.findIndex(({ dtype }) => !isFloat(dtype));
  if (other < 0) return;
  const type = formatType(typeOf("grad", tensors[other]));
  throw new TensorkilnError("dtype", `grad: cannot differentiate by ${type}, at ${args.pathTo(other)}`);
}

function requireScalar(result: unknown, hasAux: boolean): void {
  const value = hasAux ? Array.isArray(result) && result.length === 2 && result[0] : result;
  if (!isTensor(value)) {
    const wanted = hasAux ? "[scalar tensor, aux]" : "a scalar tensor";
    throw new TensorkilnError(
      "argument",
      `grad: the function must return ${wanted}, not ${flatten("grad", "result", result)[1]}`,
    );
  }
  const type = expressionOf(value, "grad");
  if (type.shape.length === 0 && isFloat(type.dtype)) return;
  const message = `grad: the function must return a float scalar, not ${formatType(type)}`;
  throw new TensorkilnError(type.shape.length === 0 ? "dtype" : "shape", message);
}

/** The tensors of `given`, which has the given structure, in the dtypes of the tensors that they perturb. */
function perturbations(
  operation: string,
  given: unknown,
  structure: Structure<unknown>,
  like: readonly Tensor[],
): Tensor[] {
  const tensors = tensorsLike(operation, given, structure, { ignoreSettings: true, apart: operation === "jvp" });
  return tensors.map((tensor, i) => cast(tensor, like[i].dtype));
}

const conformAll = (g: Builder, role: string, values: Value[], like: readonly Value[]): Value[] =>
  values.map((value, i) =>
    g.conform(value, like[i].shape, () => `the ${role} of ${formatType(like[i])} is ${formatType(value)}`),
  );

const callStep = liftMany("vjp", (g: Builder, f: Closure, args: Value[]) => f.call(g, args));

const pullbackStep = liftMany(
  "vjp",
  (g: Builder, f: Closure, args: Value[], cotangents: Value[]) =>
    pullBack(g, f.graph(g.facts, args), [...args, ...f.captures], args.length, cotangents).cotangents,
);

/** Gives `[out, pullback]`. The pullback maps a cotangent of `out` to a list with one for each argument. */
export function vjp<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  ...args: Args
): [Result, (cotangent: Result) => Args] {
  requireFunction("vjp", "the first argument", f);
  const traced = traceOver("vjp", args, (copies) => f(...copies));
  const { tensors } = traced;
  const outputs = callStep(traced.lambda, tensors);
  const pullback = (cotangent: Result): Args => {
    const seeds = perturbations("vjp", numbersAsTensors("vjp", [cotangent])[0], traced.structure, outputs);
    return derivativeOf("vjp", traced.args).fill(pullbackStep(traced.lambda, tensors, seeds));
  };
  return [traced.structure.fill(outputs), pullback];
}

const tangentStep = liftMany("jvp", (g: Builder, f: Closure, args: Value[], directions: Value[]) => {
  const seeds = conformAll(g, "tangent", directions, args).map((seed) => (isFloat(seed.dtype) ? seed : undefined));
  const { outputs, tangents } = pushForward(g, f.graph(g.facts, args), [...args, ...f.captures], seeds);
  return [...outputs, ...tangents];
});

/** Gives `[out, tangent]`: the result, and its derivative along `tangents`, which has the structure of `args`. */
export function jvp<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  args: NoInfer<Args>,
  tangents: NoInfer<Args>,
  ...extra: []
): [Result, Result] {
  requireNoMore("jvp", extra);
  requireFunction("jvp", "the first argument", f);
  if (!Array.isArray(args) || !Array.isArray(tangents)) {
    throw new TensorkilnError("argument", "jvp: the arguments and the tangents must each be an array");
  }
  const traced = traceOver<Args, Result>("jvp", args, (copies) => f(...copies));
  const directions = perturbations("jvp", numbersAsTensors("jvp", tangents), traced.args, traced.tensors);
  const results = tangentStep(traced.lambda, traced.tensors, directions);
  const tangent = derivativeOf("jvp", traced.structure).fill(results.slice(traced.types.length));
  return [traced.structure.fill(results), tangent];
}

export interface VmapOptions {
  /** The mapped axis of the arguments: one for all, or a list with an entry for each. 0 by default. */
  readonly inAxes?: AxisTree;
  /** Where the mapped axis goes in the results. 0 by default. */
  readonly outAxes?: AxisTree;
}

const batchStep = liftMany("vmap", (g: Builder, f: Closure, args: Value[], inAxes: number[], outAxes: number[]) => {
  const size = args[0].shape[inAxes[0]];
  const mapped = args.map((arg, i) => {
    const message = (): string =>
      `vmap: the mapped axes of ${formatType(args[0])} and ${formatType(arg)} differ in size`;
    return ops.moveAxis(g, g.conform(arg, arg.shape.with(inAxes[i], size), message), inAxes[i], 0);
  });
  const examples = mapped.map(({ dtype, shape }) => ({ dtype, shape: shape.slice(1) }));
  const results = batch(g, f.graph(g.facts, examples), [...mapped, ...f.captures], mapped.length, size);
  return results.map((result, i) => ops.moveAxis(g, result, 0, ops.axisOf("vmap", result, outAxes[i])));
});

/** Maps a function for one example over an axis of its arguments. */
export function vmap<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  options: VmapOptions = {},
): (...args: Args) => Result {
  requireFunction("vmap", "the first argument", f);
  const { inAxes = 0, outAxes = 0 } = optionsOf("vmap", options, { inAxes: "any", outAxes: "any" });
  return (...args) => {
    const [all, structure] = flatten("vmap", "arguments", args, { apart: true });
    const axes = axesFor("inAxes", inAxes, structure);
    const mapped = all.filter((_, i) => axes[i] !== null);
    if (mapped.length === 0) throw new TensorkilnError("argument", `vmap: no tensor of ${structure} is mapped`);
    const types = mapped.map((tensor) => typeOf("vmap", tensor));
    const along = axes.filter((axis) => axis !== null).map((axis, i) => ops.axisOf("vmap", types[i], axis));
    const examples = types.map(({ dtype, shape }, i) => ({ dtype, shape: shape.toSpliced(along[i], 1) }));

    const tracing = { operation: "vmap", device: deviceAmong("vmap", mapped), parameters: examples };
    const traced = traceLambda(tracing, (parameters) => {
      let next = 0;
      const tensors = all.map((tensor, i) => (axes[i] === null ? tensor : parameters[next++]));
      return callOnCopy("vmap", structure, tensors, (copies) => f(...copies));
    });
    // An argument that is not mapped reaches the function as a capture, so being captured is no mistake for it.
    const unshared = all.map((tensor) =>
      all.some((other, i) => other === tensor && axes[i] === null) ? undefined : tensor,
    );
    requireNoClosureOver("vmap", structure, unshared, traced.lambda.captures);
    const destinations = axesFor("outAxes", outAxes, traced.structure);
    if (destinations.includes(null))
      throw new TensorkilnError("argument", "vmap: every result needs an axis in outAxes");
    return traced.structure.fill(batchStep(traced.lambda, mapped, along, destinations as number[]));
  };
}
