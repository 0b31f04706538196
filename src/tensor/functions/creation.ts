/** Makes tensors from JavaScript values and from shapes. */

import { openDevice } from "../../devices/devices.ts";
import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { atLeast } from "../../graph/condition.ts";
import { countOf } from "../../graph/data.ts";
import { type DType, isFloat } from "../../graph/dtype.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import { formatShape, type Size } from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { Device } from "../../runtime/device.ts";
import { optionsOf, requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import { checkDType, type Element, type Literal, parseLiteral } from "../literal.ts";
import { cast, deviceAmong, type TensorLike, toTensor } from "../operands.ts";
import { isPlainObject, spell } from "../plain-data.ts";
import { currentDevice } from "../scope.ts";
import { type ShapeLike, type SizeLike, SymbolicSize, toShape, toSize } from "../size.ts";
import { fromData, isTensor, type Tensor } from "../tensor.ts";
import { reshape } from "./layout.ts";

export interface CreationOptions {
  readonly dtype?: DType;
  readonly device?: string;
}

export interface TensorOptions extends CreationOptions {
  /** Arranges the elements in this shape, in row-major order. One size may be -1. */
  readonly shape?: readonly number[];
}

const CREATION_OPTIONS = { dtype: "any", device: "any" } as const;

const deviceFor = ({ device }: CreationOptions): Device =>
  device === undefined ? currentDevice() : openDevice(device);

/** Made once, since V8 leaves garbage in its old generation for each spread that adds a key. */
const TENSOR_OPTIONS = { ...CREATION_OPTIONS, shape: "any" } as const;

/** Copies a scalar, nested arrays or a typed array into a tensor. */
export function tensor(values: Literal | Tensor, options: TensorOptions = {}): Tensor {
  // `arrays.map(tk.tensor)` passes each one's position too.
  if (typeof options === "number") return tensor(values);
  const { dtype, shape } = optionsOf("tensor", options, TENSOR_OPTIONS);
  if (isTensor(values)) {
    if (options.device !== undefined && deviceFor(options).name !== values.device) {
      throw new TensorkilnError("device", `tensor: use await t.to(device) to move a tensor from ${values.device}`);
    }
    const converted = cast(values, checkDType("tensor", dtype ?? values.dtype));
    return shape ? reshape(converted, shape) : converted;
  }
  const data = parseLiteral("tensor", values, dtype);
  if (shape === undefined) return fromData(data, deviceFor(options));
  const count = countOf(data.shape);
  const known = [shape].flat();
  const sizes = known.map((size, axis) => (axis === known.indexOf(-1) ? count / -countOf(known) : size));
  if (!sizes.every((size) => Number.isSafeInteger(size) && size >= 0) || countOf(sizes) !== count) {
    throw new TensorkilnError("shape", `tensor: ${formatType(data)} does not fill the shape ${spell(shape)}`);
  }
  return fromData({ ...data, shape: sizes }, deviceFor(options));
}

function filling(name: string): (shape: ShapeLike, value: Element | Tensor, options?: CreationOptions) => Tensor {
  const step = lift(name, (g: Builder, value: Value, shape: Size[]) => {
    for (const size of shape) g.require(atLeast(size, 0), () => `${name}: ${formatShape(shape)} is not a shape`);
    return ops.broadcastTo(g, value, shape, name);
  });
  return (shape, value, options = {}) => {
    const { dtype } = optionsOf(name, options, CREATION_OPTIONS);
    const element = toTensor(name, value, dtype, deviceFor(options));
    return step(cast(element, checkDType(name, dtype ?? element.dtype)), toShape(name, shape));
  };
}

const [fillWithZeros, fillWithOnes] = ["zeros", "ones"].map(filling);

/** A tensor of this shape with one value everywhere. */
export const full: (shape: ShapeLike, value: Element | Tensor, options?: CreationOptions) => Tensor = filling("full");
/** A tensor of zeros, in float32 unless `dtype` says otherwise. */
export const zeros = (shape: ShapeLike, options?: CreationOptions): Tensor => fillWithZeros(shape, 0, options);
/** A tensor of ones, in float32 unless `dtype` says otherwise. */
export const ones = (shape: ShapeLike, options?: CreationOptions): Tensor => fillWithOnes(shape, 1, options);

/** `full`, with the shape, dtype and device of `x`. */
export function fullLike(x: TensorLike, value: Element | Tensor, options: CreationOptions = {}): Tensor {
  const like = toTensor("fullLike", x);
  const { dtype = like.dtype, device = deviceAmong("fullLike", [like]).name } = optionsOf(
    "fullLike",
    options,
    CREATION_OPTIONS,
  );
  const shape = Array.from({ length: like.ndim }, (_, axis) => like.size(axis));
  return full(shape, value, { dtype, device });
}

/** Zeros with the shape, dtype and device of `x`. */
export const zerosLike = (x: TensorLike, options?: CreationOptions): Tensor => fullLike(x, 0, options);
/** Ones with the shape, dtype and device of `x`. */
export const onesLike = (x: TensorLike, options?: CreationOptions): Tensor => fullLike(x, 1, options);

/** Floats are worked out in float64 and rounded once, so that long runs stay evenly spaced. */
const progression = lift("arange", (g: Builder, start: Value, step: Value, length: Size, dtype: DType) =>
  g.cast(ops.add(g, ops.mul(g, g.iota(start.dtype, ops.greaterSize(g, length, 0)), step), start), dtype),
);

/** From `start`, up to but without `stop`. It is int32 if all three are whole numbers or sizes, and otherwise float32. */
export function arange(stop: SizeLike, options?: CreationOptions): Tensor;
export function arange(start: SizeLike, stop: SizeLike, options?: CreationOptions): Tensor;
export function arange(start: SizeLike, stop: SizeLike, step: number, options?: CreationOptions): Tensor;
export function arange(...args: (SizeLike | CreationOptions | undefined)[]): Tensor {
  const options = (args.find(isPlainObject) ?? {}) as CreationOptions;
  optionsOf("arange", options, CREATION_OPTIONS);
  const bounds = args.filter((arg) => arg !== undefined && arg !== options) as SizeLike[];
  requireNoMore("arange", bounds.slice(3));
  const [start, stop, step = 1] = (bounds.length === 1 ? [0, bounds[0]] : bounds) as [SizeLike, SizeLike, number?];
  const finite = (bound: SizeLike): boolean => bound instanceof SymbolicSize || Number.isFinite(bound);
  if (!finite(start) || !finite(stop) || !Number.isFinite(step) || step === 0) {
    throw new TensorkilnError("argument", `arange: cannot go from ${start} to ${stop} in steps of ${step}`);
  }
  const whole = [start, stop, step].every((bound) => typeof bound !== "number" || Number.isInteger(bound));
  const dtype = checkDType("arange", options.dtype ?? (whole ? "int32" : "float32"));
  const length =
    typeof start === "number" && typeof stop === "number"
      ? toSize("arange", Math.max(0, Math.ceil((stop - start) / step)))
      : toSize("arange", stop)
          .sub(start)
          .mul(Math.sign(step))
          .add(Math.abs(step) - 1)
          .floorDiv(Math.abs(step));
  const working = !whole || isFloat(dtype) ? "float64" : dtype;
  if (!isFloat(working) && typeof start === "number" && typeof stop === "number" && Number(length) > 0) {
    // Parsing the last value throws if it does not fit the dtype, where the run would wrap it.
    parseLiteral("arange", start + step * (Number(length) - 1), working);
  }
  const first = toTensor("arange", start, working, deviceFor(options));
  // A negative step wraps to the right result in an unsigned dtype.
  const stride = cast(toTensor("arange", step, working === "float64" ? working : "int64", deviceFor(options)), working);
  return progression(first, stride, length, dtype);
}

const spaced = lift("linspace", (g: Builder, start: Value, stop: Value, count: Size, dtype: DType) => {
  const [steps, last] = [g.iota("float64", count), ops.sub(g, g.size(count, "float64"), 1)];
  const divisor = ops.maximum(g, last, 1);
  const values = ops.add(g, ops.mul(g, steps, ops.div(g, ops.sub(g, stop, start), divisor)), start);
  return g.cast(ops.where(g, ops.equal(g, steps, divisor), stop, values), dtype);
});

/** `count` evenly spaced values, with both ends. */
export function linspace(start: number, stop: number, count: SizeLike, options: CreationOptions = {}): Tensor {
  const { dtype = "float32" } = optionsOf("linspace", options, CREATION_OPTIONS);
  const [first, last] = [start, stop].map((end) => toTensor("linspace", end, "float64", deviceFor(options)));
  return spaced(first, last, toSize("linspace", count), checkDType("linspace", dtype));
}

const diagonalOf = lift("eye", (g: Builder, one: Value, shape: Size[]) =>
  ops.where(g, ops.equal(g, ops.positions(g, shape, 0), ops.positions(g, shape, 1)), one, 0),
);

/** Ones on the diagonal of a matrix, and zeros elsewhere. */
export function eye(rows: SizeLike, options?: CreationOptions): Tensor;
export function eye(rows: SizeLike, columns: SizeLike, options?: CreationOptions): Tensor;
export function eye(rows: SizeLike, second?: SizeLike | CreationOptions, third?: CreationOptions): Tensor {
  const [columns, options = {}] = isPlainObject(second)
    ? [rows, second as CreationOptions]
    : [(second ?? rows) as SizeLike, third];
  return diagonalOf(
    toTensor("eye", 1, optionsOf("eye", options, CREATION_OPTIONS).dtype ?? "float32", deviceFor(options)),
    toShape("eye", [rows, columns]),
  );
}
