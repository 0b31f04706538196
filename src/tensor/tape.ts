/** A graph of expressions, detached from its data so that it can be cached and written into any `Builder`. */

import { present } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import type { Application, Expression, Step } from "./expression.ts";

/** Values are numbered in order: first the inputs, and then the results of each step. */
export interface Tape {
  readonly steps: readonly { readonly step: Step; readonly operands: readonly number[] }[];
  readonly outputs: readonly number[];
  /** The `sizes` of all the steps, in order. */
  readonly sizes: readonly number[];
  /** Tapes with equal keys build the same graph from the same inputs and sizes. */
  readonly key: string;
}

export interface Ancestry {
  /** In an order in which they can run. */
  readonly applications: readonly Application[];
  readonly leaves: readonly Expression[];
}

/** All that `roots` are computed from. Expressions made before serial number `start` count as leaves. */
export function ancestryOf(roots: readonly Expression[], start = 0): Ancestry {
  const applications = new Set<Application>();
  const leaves = new Set<Expression>();
  // An explicit stack, since a traced chain may be far longer than the call stack is deep.
  const stack: (Expression | Application)[] = roots.toReversed();
  for (let top = stack.pop(); top; top = stack.pop()) {
    if ("step" in top) applications.add(top);
    else if (top.state.kind !== "pending" || top.serial < start) leaves.add(top);
    else if (!applications.has(top.state.application)) {
      stack.push(top.state.application);
      for (const operand of top.state.application.operands.toReversed()) stack.push(operand);
    }
  }
  return { applications: [...applications], leaves: [...leaves] };
}

export function record(
  inputs: readonly Expression[],
  applications: readonly Application[],
  results: readonly Expression[],
): Tape {
  const numbers = new Map<Expression | Application, number>(inputs.map((input, i) => [input, i]));
  const numberOf = (expression: Expression): number => {
    const { state } = expression;
    if (numbers.has(expression) || state.kind !== "pending") return present(numbers.get(expression), "input of a tape");
    return present(numbers.get(state.application), "step of a tape") + state.index;
  };
  let count = inputs.length;
  const sizes: number[] = [];
  const steps = applications.map((application) => {
    for (const size of application.step.sizes) sizes.push(size);
    numbers.set(application, count);
    count += application.resultCount;
    return { step: application.step, operands: application.operands.map(numberOf) };
  });
  const outputs = results.map(numberOf);
  const body = steps.map(({ step, operands }) => `${step.key}(${operands})`).join(";");
  return { steps, outputs, sizes, key: `${inputs.length}{${body}}${outputs}` };
}

/** `sizes` stand for those of the tape. */
export function play(g: Builder, { steps, outputs }: Tape, inputs: readonly Value[], sizes: readonly Size[]): Value[] {
  const values = [...inputs];
  const unused = [...sizes];
  const numbered = (numbers: readonly number[]): Value[] => numbers.map((number) => values[number]);
  for (const { step, operands } of steps)
    values.push(...step.build(g, numbered(operands), unused.splice(0, step.sizes.length)));
  return numbered(outputs);
}
