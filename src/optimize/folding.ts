/** Rules that compute small constants now. Larger ones are left to generated code, which computes them at load. */

import { evaluateOp } from "../backends/reference/evaluate.ts";
import { TensorkilnError } from "../error.ts";
import { isSealed, MAX_READABLE_ELEMENTS } from "../graph/constant.ts";
import { countOf, type TensorData } from "../graph/data.ts";
import { producer, uniformValue, type Value } from "../graph/graph.ts";
import { inferTypes } from "../graph/infer.ts";
import { sizesOf } from "../graph/primitives.ts";
import { unbroadcast } from "./layouts.ts";
import { type Rule, rule } from "./rewrite.ts";

/** The elements of a constant that the compiler may read. */
export function dataOf(value: Value): TensorData | undefined {
  const data = producer(value, "constant")?.op.data;
  return data && isSealed(data) ? undefined : data;
}

const isSmall = (shape: readonly unknown[]): boolean =>
  shape.every((size) => typeof size === "number") && countOf(shape) <= MAX_READABLE_ELEMENTS;

export const FOLDING_RULES: readonly Rule[] = [
  rule("a reshaped constant shares its bytes", ["reshape"], (g, { shape }, [x]) => {
    const data = producer(x, "constant")?.op.data;
    if (!data || !shape.every((size) => typeof size === "number")) return undefined;
    return g.constant({ ...data, shape }, x.node?.source);
  }),

  rule("a layout of one repeated value repeats it", ["reshape", "transpose", "slice", "window"], (g, op, [x]) => {
    const value = uniformValue(x);
    if (value === undefined) return undefined;
    const [{ shape }] = inferTypes(op, [x], () => {});
    return g.full(x.dtype, shape as Value["shape"], value);
  }),

  rule(
    "small constants are evaluated",
    [
      "sizes",
      "unary",
      "binary",
      "compare",
      "select",
      "cast",
      "bitcast",
      "cube",
      "reduce",
      "transpose",
      "slice",
      "concat",
      "gather",
    ],
    (g, op, inputs) => {
      if (!inputs.every((input) => dataOf(unbroadcast(input)) && isSmall(input.shape))) return undefined;
      // If every operand is a broadcast, another rule moves the work before the broadcasts, which keeps the result
      // small.
      if (inputs.length > 0 && !inputs.some(dataOf)) return undefined;
      if (sizesOf(op).some((size) => typeof size !== "number")) return undefined;
      if (!inferTypes(op, inputs, () => {}).every(({ shape }) => isSmall(shape))) return undefined;
      const operands = inputs.map((input) => {
        const data = dataOf(unbroadcast(input)) as TensorData;
        return dataOf(input) ?? evaluateOp({ kind: "broadcast", shape: input.shape }, [data], new Map())[0];
      });
      try {
        return g.constant(evaluateOp(op, operands, new Map())[0], inputs.find(dataOf)?.node?.source);
      } catch (error) {
        // A bad index is an error of the run that reaches it.
        if (error instanceof TensorkilnError) return undefined;
        throw error;
      }
    },
  ),
];
