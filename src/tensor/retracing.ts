/**
 * Calls of a `jit` function with a number that keeps changing, such as a learning rate. The function may do anything with it, so it is
 * traced on each call. But the scalars that come of it are then arguments, and traces that are otherwise alike share their code.
 */

import type { Builder } from "../graph/builder.ts";
import { MAX_READABLE_ELEMENTS } from "../graph/constant.ts";
import { countOf } from "../graph/data.ts";
import { formatType, type Value } from "../graph/graph.ts";
import { Recent } from "../runtime/recent.ts";
import { type Expression, isStatic } from "./expression.ts";
import { type Closure, Lambda, traceLambda } from "./lambda.ts";
import { liftMany } from "./lift.ts";
import { deviceAmong } from "./operands.ts";
import { identityOf } from "./plain-data.ts";
import { expressionOf, type Tensor, typeOf, wrap } from "./tensor.ts";
import { callOnCopy, requireNoClosureOver } from "./trees/copies.ts";
import type { Structure } from "./trees/structure.ts";

/** So many values of a setting each get their own trace. */
const MAX_SETTINGS = 2;
const MAX_REMEMBERED = 256;

/** Tells a setting, which comes back, from a number that is new each time. */
export class Novelty {
  private readonly seen: Recent<true> = new Recent(MAX_REMEMBERED);
  private readonly counts: Recent<{ values: number }> = new Recent(MAX_REMEMBERED);

  /** For the key of a call that has no trace yet. */
  isPassing(key: string): boolean {
    if (this.seen.get(key)) return false;
    this.seen.add(key, true);
    const form = key.replace(/-?\d[\d.]*(e[-+]\d+)?/g, "");
    return ++(this.counts.get(form) ?? this.counts.add(form, { values: 0 })).values > MAX_SETTINGS;
  }
}

/** What to compile, with `key` as its one static argument. */
export type Replayer = (key: string, replay: (tensors: Tensor[]) => Tensor[], tensors: readonly Tensor[]) => Tensor[];

const replayStep = liftMany("jit", (g: Builder, f: Closure, args: Value[]) => f.call(g, args));

const isSmall = (capture: Expression): boolean =>
  isStatic(capture) && countOf(capture.shape as number[]) <= MAX_READABLE_ELEMENTS;

export function retrace<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  tensors: readonly Tensor[],
  args: Structure<Args>,
  run: Replayer,
): Result {
  const parameters = tensors.map((tensor) => typeOf("jit", tensor));
  const { lambda, structure } = traceLambda(
    { operation: "jit", device: deviceAmong("jit", tensors), parameters },
    (copies) => callOnCopy("jit", args, copies, (given) => f(...given)),
  );
  const { tape, captures } = lambda;
  requireNoClosureOver("jit", args, tensors, captures);
  const small = captures.filter(isSmall);
  for (const capture of small) capture.shared = true;
  const types = [
    ...parameters.map(formatType),
    ...captures.map((capture) => (isSmall(capture) ? formatType(capture) : identityOf(capture))),
  ];
  const replay = (all: Tensor[]): Tensor[] => {
    let next = tensors.length;
    const bound = captures.map((capture) => (isSmall(capture) ? expressionOf(all[next++]) : capture));
    return replayStep(new Lambda(tape, bound), all.slice(0, tensors.length));
  };
  return structure.fill(run(`${types} ${tape.sizes} ${tape.key}`, replay, [...tensors, ...small.map(wrap)]));
}
