/** Applies a whole program to lazy or traced tensors, so that it fuses with what is around it and has a gradient. */

import { TensorkilnError } from "../error.ts";
import { countOf, fetchDataSync, type TensorData } from "../graph/data.ts";
import { isFloat } from "../graph/dtype.ts";
import { MAX_STEERING_ELEMENTS } from "../graph/facts.ts";
import type { Source } from "../optimize/specialize.ts";
import { apply } from "./apply.ts";
import { compute } from "./evaluate.ts";
import { type Expression, isStatic, type Step } from "./expression.ts";
import { dataIn } from "./inputs.ts";
import { identityOf, spell } from "./plain-data.ts";
import { expressionOf, type Tensor } from "./tensor.ts";

/**
 * Programs are told apart by identity, so pass the same `source` each time. `keys` are the last input of one that draws
 * random numbers, and are never compiled in.
 */
export function callSource(source: Source, args: readonly Tensor[], keys?: Tensor): Tensor[] {
  const operands = (keys ? [...args, keys] : args).map((arg) => expressionOf(arg, "call"));
  try {
    return apply(stepOf(source, []), operands, true);
  } catch (error) {
    // Some models choose ranks or axes by the value of a small input, such as a sample rate.
    const known = error instanceof TensorkilnError ? operands.slice(0, args.length).map(steeringData) : [];
    if (!known.some(Boolean)) throw error;
    return apply(stepOf(source, known), operands, true);
  }
}

/** The inputs whose contents are `known` are compiled in. */
const stepOf = (source: Source, known: readonly (TensorData | undefined)[]): Step => ({
  name: "call",
  key: `call ${identityOf(source)} ${spell(known)}`,
  sizes: [],
  build: (g, operands) =>
    source.expand(
      g,
      operands.map((operand, i) => (known[i] ? g.constant(known[i]) : operand)),
    ),
});

function steeringData(operand: Expression): TensorData | undefined {
  if (isFloat(operand.dtype)) return undefined;
  if (operand.state.kind === "parameter") return operand.state.reveal?.();
  const small = isStatic(operand) && countOf(operand.shape as number[]) <= MAX_STEERING_ELEMENTS;
  if (operand.scope || !small) return undefined;
  compute([operand]);
  return fetchDataSync(dataIn(operand, "call"));
}
