/** Makes tensors of what users pass, and brings them to one dtype. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { TensorData } from "../graph/data.ts";
import { bytesOf, type DType, isFloat, isInteger, kindOf } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import type { Device } from "../runtime/device.ts";
import { lift } from "./lift.ts";
import { type Element, isElement, type Literal, naturalDType, parseLiteral } from "./literal.ts";
import { currentDevice } from "./scope.ts";
import { definitionOf, SymbolicSize } from "./size.ts";
import { expressionOf, fromData, isTensor, type Tensor, wrap } from "./tensor.ts";
import { atFullPrecision, isStrongFloat, isWeak, weaken } from "./weak-floats.ts";

/** A tensor, or what `tk.tensor` would make one of, or a size. */
export type TensorLike = Tensor | Literal | SymbolicSize;

const castTo = lift("astype", (g: Builder, x: Value, dtype: DType) => g.cast(x, dtype));
const sizeAsScalar = lift("size", (g: Builder, size: Size, dtype: DType) => g.size(size, dtype));

/** The result is never a weak float (see `weak-floats.ts`), so it keeps `dtype` whatever it meets. */
export function cast(given: Tensor, dtype: DType): Tensor {
  const x = dtype === "float64" ? atFullPrecision(given) : given;
  if (x.dtype !== dtype) return castTo(x, dtype);
  if (!isWeak(x)) return x;
  const expression = expressionOf(x, "astype");
  expression.shared = true;
  return wrap(expression);
}

/** The device of the first tensor among `values`. */
export function deviceAmong(operation: string, values: readonly unknown[]): Device {
  const tensor = values.find(isTensor);
  return tensor ? expressionOf(tensor, operation).device : currentDevice();
}

/** `dtype` and `device` apply only to what is not a tensor already. */
export function toTensor(operation: string, value: TensorLike, dtype?: DType, device?: Device): Tensor {
  if (isTensor(value)) return value;
  if (!(value instanceof SymbolicSize)) {
    const home = device ?? currentDevice();
    const tensor = fromData(parseLiteral(operation, value, dtype), home);
    if (dtype !== undefined || tensor.dtype !== "float32" || !isUntyped(value)) return tensor;
    return weaken(tensor, making(parseLiteral(operation, value, "float64"), home));
  }
  const { formula } = definitionOf(value);
  if (typeof formula === "number") return toTensor(operation, formula, dtype ?? "int32", device);
  return sizeAsScalar(value, dtype ?? "int32");
}

const making = (data: TensorData, device: Device) => (): Tensor => fromData(data, device);

const elementsIn = (value: TensorLike): unknown[] => [value as unknown].flat(Infinity);

/** Whether it is a scalar or nested arrays of them, with no typed array to give it a dtype. */
const isUntyped = (value: TensorLike): boolean => elementsIn(value).every(isElement);

/** Plain numbers are int32 here. Fractions among them stay floats, for the operation to refuse. */
export function toIndices(operation: string, indices: TensorLike, partner: TensorLike): Tensor {
  const whole = elementsIn(indices).every(Number.isInteger);
  return toTensor(operation, indices, whole ? "int32" : undefined, deviceAmong(operation, [partner]));
}

/** PyTorch's promotion, with the array API standard's for the wide unsigned dtypes that PyTorch leaves out. */
export function promoteTypes(operation: string, a: DType, b: DType): DType {
  if (a === b || b === "bool") return a;
  if (a === "bool") return b;
  if (isFloat(a) !== isFloat(b)) return isFloat(a) ? a : b;
  if (kindOf(a) === kindOf(b)) return bytesOf(a) === bytesOf(b) ? "float32" : bytesOf(a) > bytesOf(b) ? a : b;
  const [signed, unsigned] = kindOf(a) === "signed" ? [a, b] : [b, a];
  if (unsigned === "uint64") throw new TensorkilnError("dtype", `${operation}: no dtype holds both ${a} and ${b}`);
  return `int${8 * Math.max(bytesOf(signed), 2 * bytesOf(unsigned))}` as DType;
}

/** A scalar takes its partner's dtype, unless it is of a higher kind: a fraction with integers, a number with bools. */
export function withScalar(partner: DType, scalar: Element | SymbolicSize): DType {
  if (isFloat(partner) || typeof scalar === "boolean") return partner;
  if (typeof scalar === "number" && !Number.isInteger(scalar)) return "float32";
  if (partner !== "bool") return partner;
  return typeof scalar === "bigint" ? "int64" : "int32";
}

export const isScalar = (value: TensorLike): value is Element | SymbolicSize =>
  isElement(value) || value instanceof SymbolicSize;

/** The dtype that an operation computes in, given that of its operands. */
export type DTypeRule = (dtype: DType) => DType;

export const asFloat: DTypeRule = (dtype) => (isFloat(dtype) ? dtype : "float32");

export function promote(operation: string, values: readonly TensorLike[], rule?: DTypeRule, device?: Device): Tensor[] {
  const home = device ?? deviceAmong(operation, values);
  const operands = values.map((value) =>
    isScalar(value) || isTensor(value) ? value : toTensor(operation, value, arrayDType(operation, value, values), home),
  );
  const [tensors, scalars] = [operands.filter(isTensor), operands.filter(isScalar)];
  const dtypes =
    tensors.length > 0
      ? tensors.map(({ dtype }) => dtype)
      : scalars.map((scalar) => (isElement(scalar) ? naturalDType(scalar) : "int32"));
  if (dtypes.length === 0) return [];
  const common = scalars.reduce(
    withScalar,
    dtypes.reduce((a, b) => promoteTypes(operation, a, b)),
  );
  const dtype = rule?.(common) ?? common;
  if (dtype === "float32" && !tensors.some(isStrongFloat)) return operands.map((x) => asWeakFloat(operation, x, home));
  return operands.map((operand) => {
    const tensor = toTensor(operation, operand, dtype, home);
    return tensor.dtype === dtype ? tensor : cast(tensor, dtype);
  });
}

/** An array of whole numbers takes the dtype of partners that are integers of 32 or 64 bits, as float32 would round both. */
function arrayDType(operation: string, array: Literal, partners: readonly TensorLike[]): DType | undefined {
  const dtypes = partners.filter(isTensor).map(({ dtype }) => dtype);
  const common = dtypes.reduce((a, b) => promoteTypes(operation, a, b), "bool");
  return isInteger(common) && bytesOf(common) >= 4 && elementsIn(array).every(Number.isInteger) ? common : undefined;
}

function asWeakFloat(operation: string, value: Tensor | Element | SymbolicSize, device: Device): Tensor {
  if (isTensor(value) && isWeak(value)) return value;
  const as = (dtype: DType): Tensor => cast(toTensor(operation, value, dtype, device), dtype);
  return weaken(as("float32"), () => as("float64"), isTensor(value) ? [value] : []);
}

/** `promote` for an operation whose last operands may be left out. Those stay undefined. */
export function promoteOptional(
  operation: string,
  required: readonly TensorLike[],
  optional: readonly (TensorLike | null | undefined)[],
  rule?: DTypeRule,
): [Tensor[], (Tensor | undefined)[]] {
  const given = optional.filter((value) => value !== undefined && value !== null);
  const tensors = promote(operation, [...required, ...given], rule);
  const rest = tensors.splice(required.length);
  return [tensors, optional.map((value) => (value === undefined || value === null ? undefined : rest.shift()))];
}

/** Values that are to be stored in `x`. Scalars and arrays take its dtype, and a tensor promotes with it. */
export function withUpdates(operation: string, x: TensorLike, updates: TensorLike): Tensor[] {
  const base = toTensor(operation, x, undefined, deviceAmong(operation, [x, updates]));
  if (!Array.isArray(updates)) return promote(operation, [base, updates]);
  const dtype = elementsIn(updates).filter(isElement).reduce(withScalar, base.dtype);
  return promote(operation, [base, toTensor(operation, updates, dtype, deviceAmong(operation, [base]))]);
}
