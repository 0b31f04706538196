/** `jit`: a function traced once for each kind of call, and then run as one compiled program. */

import type { Explanation } from "../compile/explanation.ts";
import { isDataError, present, TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { TensorData, TensorHandle } from "../graph/data.ts";
import type { TensorType, Value } from "../graph/graph.ts";
import * as sz from "../graph/size.ts";
import type { Source } from "../optimize/specialize.ts";
import type { Call, Device, Executable } from "../runtime/device.ts";
import { Recent } from "../runtime/recent.ts";
import { Compiled } from "../variants/compiled.ts";
import { FunctionMaker } from "../variants/function-maker.ts";
import { commonDevice } from "./apply.ts";
import { optionsOf, requireFunction } from "./arguments.ts";
import { located, sitesIn } from "./call-sites.ts";
import { defaultThreads } from "./defaults.ts";
import { holdForRun } from "./donation.ts";
import { compute } from "./evaluate.ts";
import { type CallSite, Expression, hold, isStatic, release, type State, withOwnSymbols } from "./expression.ts";
import { handleOf, inputFrom, runLater, unlessBlocked } from "./inputs.ts";
import { traceLambda } from "./lambda.ts";
import { identityOf, spell } from "./plain-data.ts";
import { Novelty, retrace } from "./retracing.ts";
import { currentScope } from "./scope.ts";
import { expressionOf, fromData, hasHostData, markDonated, type Tensor, withKnownShape, wrap } from "./tensor.ts";
import { callOnCopy, requireNoClosureOver } from "./trees/copies.ts";
import { flatten } from "./trees/flatten.ts";
import { type Container, indicesIn, type Structure } from "./trees/structure.ts";

export interface JitOptions {
  /** The positions of arguments whose memory the results may take. Their tensors cannot be used afterwards. */
  readonly donate?: readonly number[];
}

export interface Jitted<Args extends unknown[], Result> {
  (...args: Args): Result;
  /** The kernels that a call with these arguments would run. Nothing is donated. */
  explain(...args: Args): Explanation;
  /** Frees the compiled code and its constants now. A later call compiles again. */
  dispose(): void;
}

/** Static arguments are flags and settings. One that changes on every call must not hoard code. */
const MAX_STATIC_VARIANTS = 32;

/**
 * Arguments that are no tensors are static, and tensors that `f` captures are constants. Inside another traced function
 * it is simply called.
 */
export function jit<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  options: JitOptions = {},
): Jitted<Args, Result> {
  requireFunction("jit", "the first argument", f);
  const donate = [optionsOf("jit", options, { donate: "any" }).donate ?? []].flat();
  const programs = new Recent<Specialization<Args, Result>>(MAX_STATIC_VARIANTS, ({ compiled }) => compiled.dispose());

  const novelty = new Novelty();
  /** By the key of a trace that `retrace` has made. */
  const replays = new Recent<Jitted<Tensor[], Tensor[]>>(MAX_STATIC_VARIANTS, (replay) => replay.dispose());

  /** It gives no program for a call whose numbers are unlikely to come again, if it `mayPass`. */
  const bind = (args: Args, mayPass = false): [Specialization<Args, Result> | undefined, Arguments<Args>] => {
    const [tensors, structure] = flatten("jit", "arguments", args);
    const expressions = tensors.map((tensor) => expressionOf(tensor, "jit"));
    const device = commonDevice("jit", expressions);
    const key = `${identityOf(device)} ${structure.key}`;
    const program =
      programs.get(key) ??
      (mayPass && novelty.isPassing(key) ? undefined : programs.add(key, new Specialization(f, device)));
    return [program, { tensors, structure, donated: donatedPositions(structure, donate) }];
  };

  const call = (...args: Args): Result => {
    if (currentScope()) return f(...args);
    const [program, given] = bind(args, true);
    // If an argument has failed, `f` is called lazily, so that the error reaches only the results that depend on it.
    if (!computes(given.tensors)) return f(...args);
    if (program) return program.run(given);
    return retrace(f, given.tensors, given.structure, (trace, replay, tensors) => {
      const key = `${given.donated} ${trace}`;
      return (
        replays.get(key) ??
        replays.add(
          key,
          jit((...all: Tensor[]) => replay(all), { donate: given.donated }),
        )
      )(...tensors);
    });
  };
  const explain = (...args: Args): Explanation => {
    const [program, given] = bind(args) as [Specialization<Args, Result>, Arguments<Args>];
    const expressions = given.tensors.map((tensor) => withKnownShape(expressionOf(tensor)));
    compute(expressions);
    const inputs = expressions.map(handleOf);
    program.prepare(inputs, given);
    return program.compiled.inspect(inputs, given.donated).explain();
  };
  const dispose = (): void => {
    for (const cache of [programs, replays]) cache.trim(0);
  };
  return Object.assign(call, { explain, dispose });
}

/** Computes the tensors in one run. False if one has an error in its data, or a shape that is still unknown. */
function computes(tensors: readonly Tensor[]): boolean {
  const expressions = tensors.map((tensor) => expressionOf(tensor));
  try {
    compute(expressions);
  } catch (error) {
    if (isDataError(error)) return false;
    throw error;
  }
  return expressions.every((expression) => expression.state.kind !== "failed" && isStatic(expression));
}

/** Where the tensors of the donated arguments are among those of all the arguments. */
function donatedPositions({ root }: Structure<unknown[]>, donate: readonly number[]): number[] {
  if (donate.length === 0) return [];
  const args = (root as Container).slots;
  const missing = donate.find((position) => !Object.hasOwn(args, position));
  if (missing !== undefined) {
    throw new TensorkilnError("argument", `jit: cannot donate argument ${spell(missing)} of ${args.length}`);
  }
  return args.flatMap(({ part }, position) => (donate.includes(position) ? indicesIn(part) : [])).sort((a, b) => a - b);
}

/** The arguments of one call. */
interface Arguments<Args> {
  readonly tensors: readonly Tensor[];
  readonly structure: Structure<Args>;
  /** Positions in `tensors`. */
  readonly donated: readonly number[];
}

/** What one trace of the function returned. */
interface Results<Result> {
  readonly structure: Structure<Result>;
  readonly types: readonly TensorType[];
  /** The captured tensors that only a GPU has. They follow the arguments as inputs, and are never downloaded. */
  readonly captures: readonly Expression[];
}

/** The function for one choice of static arguments. Its variants may each return another structure. */
class Specialization<Args extends unknown[], Result> implements Source {
  readonly declared: Source["declared"] = [];
  readonly compiled: Compiled;
  private readonly f: (...args: Args) => Result;
  private readonly results: WeakMap<Executable, Results<Result>> = new WeakMap();
  /** Set while a call is being prepared, in case that needs a trace. */
  private current: Arguments<Args> | undefined;
  private sites: readonly CallSite[] = [];
  private latest: Results<Result> | undefined;

  constructor(f: (...args: Args) => Result, device: Device) {
    this.f = f;
    this.compiled = new Compiled(new FunctionMaker(this, true), device);
  }

  expand(g: Builder, inputs: readonly Value[]): readonly Value[] {
    const { facts } = g;
    const reveal = (i: number): TensorData | undefined => facts.inputData(inputs[i]);
    const tracing = { operation: "jit", device: this.compiled.device, facts, parameters: inputs, reveal };
    const given = present(this.current, "call");
    const { lambda, structure, types } = traceLambda(tracing, (parameters) =>
      callOnCopy("jit", given.structure, parameters, (args) => this.f(...args)),
    );
    requireNoClosureOver("jit", given.structure, given.tensors, lambda.captures);
    const captures: Expression[] = [];
    const outputs = lambda.inline(g, inputs, (capture) => {
      if (hasHostData(capture) || capture.state.kind === "failed" || capture.device !== tracing.device)
        return undefined;
      captures.push(capture);
      return g.input(withKnownShape(capture));
    });
    hold(captures);
    this.latest = { structure, types, captures };
    this.sites = sitesIn(lambda.tape);
    return outputs;
  }

  prepare(inputs: readonly TensorHandle[], args: Arguments<Args>): [Executable, Call, Results<Result>] {
    this.current = args;
    try {
      const [executable, call] = this.compiled.prepare(inputs, { threads: defaultThreads(), donated: args.donated });
      if (!this.results.has(executable)) this.results.set(executable, present(this.latest, "trace"));
      return [executable, call, present(this.results.get(executable), "trace")];
    } finally {
      this.current = undefined;
    }
  }

  run(args: Arguments<Args>): Result {
    const { tensors, donated } = args;
    const given = holdForRun(
      tensors.map((tensor) => expressionOf(tensor)),
      donated,
    );
    try {
      const prepared = unlessBlocked(() => this.prepare(given.map(handleOf), args));
      // Tracing needs elements that the GPU has yet to deliver. A lazy call does not need them until its own run starts.
      if (prepared === undefined) return this.f(...args.structure.fill(tensors));
      const [executable, call, { structure, types, captures }] = prepared;
      for (const i of donated) markDonated(tensors[i]);
      return structure.fill(this.launch(executable, call, [...given, ...captures], types));
    } finally {
      release(given);
    }
  }

  private launch(
    executable: Executable,
    call: Call,
    inputs: readonly Expression[],
    types: readonly TensorType[],
  ): Tensor[] {
    const { device } = this.compiled;
    const unfinished = (state: State): Expression[] =>
      types.map(({ dtype, shape }) => {
        const sizes = shape.map((size) => sz.substitute(size, ({ key }) => call.bindings.get(key)));
        return new Expression(withOwnSymbols({ dtype, shape: sizes }), device, state);
      });
    if (!executable.runsSync || inputs.some(({ state }) => state.kind !== "data")) {
      const results = unfinished({ kind: "running", done: Promise.resolve() });
      const done = runLater(inputs, results, device, (data) => executable.run({ ...call, inputs: data }, undefined));
      this.compiled.keepUntil(executable, done);
      return results.map(wrap);
    }
    try {
      return executable.runSync({ ...call, inputs: inputs.map(inputFrom) }).map((data) => fromData(data, device));
    } catch (error) {
      if (!isDataError(error)) throw error;
      return unfinished({ kind: "failed", error: located(error, this.sites) }).map(wrap);
    }
  }
}
