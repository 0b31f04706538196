/** Traced functions: what `jit`, the transforms and control flow make of the JavaScript functions that they are given. */

import { TensorkilnError } from "../error.ts";
import { Builder } from "../graph/builder.ts";
import { fetchDataSync, type TensorData } from "../graph/data.ts";
import type { Facts } from "../graph/facts.ts";
import type { Graph, TensorType, Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import type { Device } from "../runtime/device.ts";
import { compute } from "./evaluate.ts";
import { Expression } from "./expression.ts";
import { dataIn } from "./inputs.ts";
import { currentDevice, inScope, requireOpen } from "./scope.ts";
import { ancestryOf, play, record, type Tape } from "./tape.ts";
import { expressionOf, type Tensor, wrap } from "./tensor.ts";
import { flatten } from "./trees/flatten.ts";
import type { Structure } from "./trees/structure.ts";

/** A function's steps. The tape's inputs are its parameters, and then the tensors from outside that it uses. */
export class Lambda {
  readonly tape: Tape;
  readonly captures: readonly Expression[];

  constructor(tape: Tape, captures: readonly Expression[]) {
    this.tape = tape;
    this.captures = captures;
  }

  /** Writes the function into a graph. Its captures become constants, unless `bind` gives a value for one. */
  inline(g: Builder, args: readonly Value[], bind?: (capture: Expression) => Value | undefined): Value[] {
    const constants = this.captures.map((capture) => {
      capture.shared = true;
      compute([capture]);
      return bind?.(capture) ?? g.constant(fetchDataSync(dataIn(capture, "a captured tensor")));
    });
    return play(g, this.tape, [...args, ...constants], this.tape.sizes);
  }
}

/** A lambda in a graph under construction, where its captures are values. */
export class Closure {
  readonly captures: readonly Value[];
  private readonly tape: Tape;
  private readonly sizes: readonly Size[];

  constructor(tape: Tape, captures: readonly Value[], sizes: readonly Size[]) {
    this.sizes = sizes;
    this.tape = tape;
    this.captures = captures;
  }

  call(g: Builder, args: readonly Value[]): Value[] {
    return play(g, this.tape, [...args, ...this.captures], this.sizes);
  }

  /** The function as a graph of its own, whose inputs are the parameters and then the captures. */
  graph(facts: Facts, parameters: readonly TensorType[]): Graph {
    const g = new Builder(facts);
    const inputs = [...parameters, ...this.captures].map((type) => g.input(type));
    return g.finish(play(g, this.tape, inputs, this.sizes));
  }
}

export interface Tracing {
  readonly operation: string;
  readonly device: Device | undefined;
  /** Only where the trace starts a graph of its own, as `jit` and `trace` do. It has the symbols of the parameters. */
  readonly facts?: Facts;
  readonly parameters: readonly TensorType[];
  /** The elements of a small parameter. Asking adds a guard, so that a call with other elements traces again. */
  readonly reveal?: (parameter: number) => TensorData | undefined;
}

export interface Traced<Result> {
  readonly lambda: Lambda;
  /** The function's result, with a hole for each of the lambda's. */
  readonly structure: Structure<Result>;
  readonly types: readonly TensorType[];
}

/** Calls `body` once, on tensors that have types and no values. */
export function traceLambda<Result>(tracing: Tracing, body: (parameters: Tensor[]) => Result): Traced<Result> {
  const { operation, reveal } = tracing;
  return inScope(tracing, (scope) => {
    const parameters = tracing.parameters.map(
      (type, i) => new Expression(type, currentDevice(), { kind: "parameter", reveal: () => reveal?.(i) }, scope),
    );
    const result = body(parameters.map(wrap));
    if (result instanceof Promise) {
      // The rest of the async function will fail on its traced tensors. That rejection is ignored, since this error says
      // why.
      result.catch(() => {});
      throw new TensorkilnError("argument", `${operation}: the function must not be async`);
    }
    const [tensors, structure] = flatten(operation, "result", result);
    const outputs = tensors.map((tensor) => expressionOf(tensor, operation));
    for (const output of outputs) if (output.scope) requireOpen(operation, output.scope);
    const { applications, leaves } = ancestryOf(outputs, scope.start);
    const captures = leaves.filter((leaf) => leaf.scope !== scope);
    return {
      lambda: new Lambda(record([...parameters, ...captures], applications, outputs), captures),
      structure,
      types: outputs.map(({ dtype, shape }) => ({ dtype, shape })),
    };
  });
}
