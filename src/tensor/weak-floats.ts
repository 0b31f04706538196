/**
 * Weak floats. `i.mul(0.1)` and `where(mask, 0.1, 0.2)` are float32 only because nothing in them names a float dtype.
 * Such a tensor keeps the formula that made it, and where it meets float64 that formula is worked out again in float64.
 * So a JavaScript number is never rounded to float32 on the way.
 */

import { isFloat } from "../graph/dtype.ts";
import { isGone, type Tensor } from "./tensor.ts";

interface Formula {
  /** The integer tensors and masks that it reads. */
  readonly sources: readonly Tensor[];
  readonly stepCount: number;
  readonly inFloat64: () => Tensor;
}

/**
 * The longest formula that is kept. Otherwise a loop that starts from a weak float would keep every step that it took.
 */
const MAX_STEPS = 64;

const formulas = new WeakMap<Tensor, Formula>();

export const isWeak = (tensor: Tensor): boolean => formulas.has(tensor);

/** Whether a tensor fixes the precision of whatever is computed from it. */
export const isStrongFloat = (tensor: Tensor): boolean => isFloat(tensor.dtype) && !isWeak(tensor);

/** Notes that a float32 tensor stands for JavaScript numbers, or for the integers of `sources`. */
export function weaken(tensor: Tensor, inFloat64: () => Tensor, sources: readonly Tensor[] = []): Tensor {
  formulas.set(tensor, { sources, stepCount: 1, inFloat64 });
  return tensor;
}

/** Makes the float32 `results` of an operation weak, if it had no other floats than weak ones. `redo` applies it again. */
export function inheritWeakness(
  results: readonly Tensor[],
  operands: readonly Tensor[],
  redo: (operands: Tensor[]) => Tensor[],
): void {
  // The formulas take the place of the weak operands, which can then be collected.
  const inputs = operands.map((operand) => formulas.get(operand) ?? operand);
  const isFormula = (input: Formula | Tensor): input is Formula => "inFloat64" in input;
  const stepCount = inputs.filter(isFormula).reduce((count, formula) => count + formula.stepCount, 1);
  if (stepCount > MAX_STEPS) return;
  const sources = inputs.flatMap((input) => (isFormula(input) ? input.sources : [input]));
  for (const [i, result] of results.entries()) {
    const inFloat64 = (): Tensor => redo(inputs.map((input) => (isFormula(input) ? input.inFloat64() : input)))[i];
    if (result.dtype === "float32") formulas.set(result, { sources, stepCount, inFloat64 });
  }
}

/** A weak float, worked out again. Any other tensor comes back as it is, as does one whose sources were disposed of. */
export function atFullPrecision(tensor: Tensor): Tensor {
  const formula = formulas.get(tensor);
  return formula === undefined || [tensor, ...formula.sources].some(isGone) ? tensor : formula.inFloat64();
}
