/** The tensor that users hold: a handle on an expression, and the ways to read it. `methods.ts` adds the operations. */

/// <reference lib="esnext.disposable" preserve="true" />

import { openDevice, requestDevice } from "../devices/devices.ts";
import { isDataError, TensorkilnError } from "../error.ts";
import { tensorToJson } from "../formats/json-tensor.ts";
import {
  countOf,
  fetchDataSync,
  isOnHost,
  type TensorData,
  type TensorHandle,
  type TypedArray,
} from "../graph/data.ts";
import type { DType } from "../graph/dtype.ts";
import { formatType, type TensorType } from "../graph/graph.ts";
import { formatShape } from "../graph/size.ts";
import { axisOf } from "../ops/checks.ts";
import type { Device } from "../runtime/device.ts";
import { compute, read, requireUntraced } from "./evaluate.ts";
import { dataExpression, Expression, hold, isStatic, release } from "./expression.ts";
import { cannotWait, dataIn, inputFrom } from "./inputs.ts";
import { type Element, type NestedArray, parseLiteral, toNestedArray, toTypedArray } from "./literal.ts";
import type { TensorMethods } from "./methods.ts";
import { INSPECT, printData } from "./print.ts";
import { asSeen, concreteSize } from "./scope.ts";
import { type SymbolicSize, sizeOfAxis } from "./size.ts";

export let wrap: (expression: Expression) => Tensor;
/** Throws a `disposed` error, in the name of `operation`, for a tensor that is gone. */
export let expressionOf: (tensor: Tensor, operation?: string) => Expression;
/**
 * Marks a tensor as donated, and gives a function that undoes this if the run is refused before it starts. The caller
 * must hold the contents meanwhile.
 */
export let markDonated: (tensor: Tensor) => () => void;
/** Whether it has been disposed of or donated. */
export let isGone: (tensor: Tensor) => boolean;

export interface Tensor extends TensorMethods {}

/** An immutable array of any rank. It is computed when it is read, and the garbage collector frees it. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: methods.ts defines each member of the interface.
export class Tensor {
  /** The type of its elements. */
  readonly dtype: DType;
  /** The name of the device that computes it. */
  readonly device: string;
  #content: Expression | "donated" | "disposed";

  static {
    wrap = (expression) => new Tensor(expression);
    const own = (tensor: Tensor): Tensor => (tensor instanceof Tensor ? tensor : adopt(tensor));
    expressionOf = (given, operation = "read") => {
      const tensor = own(given);
      if (tensor.#content instanceof Expression) return tensor.#content;
      throw new TensorkilnError("disposed", `${operation}: this ${tensor.dtype} tensor has been ${tensor.#content}`);
    };
    isGone = (tensor) => !(own(tensor).#content instanceof Expression);
    markDonated = (given) => {
      const tensor = own(given);
      const content = tensor.#content;
      tensor.#letGo("donated");
      return () => {
        if (content instanceof Expression) hold([content]);
        tensor.#content = content;
      };
    };
  }

  private constructor(expression: Expression) {
    if (!(expression instanceof Expression)) throw new TensorkilnError("argument", "Tensor: use tk.tensor to make one");
    this.dtype = expression.dtype;
    this.device = expression.device.name;
    this.#content = expression;
    expression.holders++;
  }

  /** Under `jit`, reading an entry makes another size trace again. `size` does not. */
  get shape(): number[] {
    const { shape, scope } = withKnownShape(expressionOf(this, "shape"));
    const sizes = shape.map((size) => (typeof size === "number" ? size : 0));
    for (const [axis, size] of shape.entries()) {
      if (typeof size !== "number")
        Object.defineProperty(sizes, axis, { get: () => concreteSize("shape", size, scope) });
    }
    // Otherwise console.log would show "[Getter]".
    return scope ? Object.defineProperty(sizes, INSPECT, { value: () => formatShape(asSeen(shape, scope)) }) : sizes;
  }

  /** The number of axes. */
  get ndim(): number {
    return expressionOf(this, "ndim").shape.length;
  }

  /** The size of an axis, in a form that a traced function can use without fixing it. */
  size(axis: number): SymbolicSize {
    const expression = expressionOf(this, "size");
    if (expression.state.kind !== "running") withKnownShape(expression);
    return sizeOfAxis(expression, axisOf("size", expression, axis));
  }

  /** The only element. Its type is taken to be `number`, so name another for `bool` or a 64-bit integer: `item<bigint>()`. */
  item<T extends Element = number>(): T {
    const data = dataOf(this, "item");
    if (countOf(data.shape) === 1) return toNestedArray({ ...data, shape: [] }) as T;
    throw new TensorkilnError("shape", `item: ${formatType(data)} does not have exactly one element`);
  }

  /** Nested arrays of numbers, or of booleans or bigints. */
  toArray(): NestedArray {
    return toNestedArray(dataOf(this, "toArray"));
  }

  /** A copy of the elements, in row-major order. They are taken to be numbers, unless you name another array: `dataSync<BigInt64Array>()`. */
  dataSync<T extends TypedArray = Exclude<TypedArray, BigInt64Array | BigUint64Array>>(): T {
    return toTypedArray(dataOf(this, "dataSync")) as T;
  }

  /** `toArray`, without blocking the event loop. */
  async array(): Promise<NestedArray> {
    return toNestedArray(await read(expressionOf(this, "array")));
  }

  /** `dataSync`, without blocking the event loop. */
  async data<T extends TypedArray = Exclude<TypedArray, BigInt64Array | BigUint64Array>>(): Promise<T> {
    return toTypedArray(await read(expressionOf(this, "data"))) as T;
  }

  /** The same values on another device. */
  async to(device: string): Promise<Tensor> {
    const expression = expressionOf(this, "to");
    requireUntraced(expression);
    expression.shared = true;
    if (device === this.device) return wrap(expression);
    const [target, data] = await Promise.all([requestDevice(device), read(expression)]);
    const moved = dataExpression(data, target);
    moved.shared = true;
    inputFrom(moved);
    return wrap(moved);
  }

  /**
   * Lets go of the memory now. Never needed on the CPU. Tensors that were made from this one are not affected, so the
   * memory stays until they have been computed or disposed of.
   */
  dispose(): void {
    this.#letGo("disposed");
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Its type and its first values, for people. */
  toString(): string {
    const content = this.#content;
    if (!(content instanceof Expression)) return `Tensor ${this.dtype} (${content})`;
    const { scope } = content;
    if (scope) return `Tensor ${this.dtype}${formatShape(asSeen(content.shape, scope))} (traced by ${scope.operation})`;
    if (!content.device.blocks && !hasHostData(content)) {
      const shape = content.shape.map((size) => (typeof size === "number" ? size : "?"));
      return `Tensor ${this.dtype}[${shape.join(", ")}] (on ${this.device}: await t.array() for its values)`;
    }
    compute([content]);
    const values = printData(fetchDataSync(dataIn(content)));
    return `Tensor ${formatType(content)}${values.includes("\n") ? "\n" : " "}${values}`;
  }

  /** For `JSON.stringify`. The data is flat, and has strings for what JSON has no number for, such as "NaN". */
  toJSON(): {
    readonly dtype: DType;
    readonly shape: readonly number[];
    readonly data: readonly (number | boolean | string)[];
  } {
    return tensorToJson(dataOf(this, "toJSON"));
  }

  [Symbol.toPrimitive](hint: string): Element | string {
    return hint === "string" ? this.toString() : this.item();
  }

  /** @internal */
  get [Symbol.toStringTag](): string {
    return "Tensor";
  }

  /** @internal */
  [INSPECT](): string {
    try {
      return this.toString();
    } catch (error) {
      if (!isDataError(error)) throw error;
      return `Tensor ${this.dtype} (${error.message})`;
    }
  }

  #letGo(fate: "donated" | "disposed"): void {
    if (this.#content instanceof Expression) release([this.#content]);
    this.#content = fate;
  }
}

/** Whether the values can be read with no run and no download. */
export const hasHostData = ({ state }: Expression): boolean => state.kind === "data" && isOnHost(state.data);

/** Of this copy of the package or of another, as a library or a bundle may bring. */
export const isTensor = (value: unknown): value is Tensor =>
  value instanceof Tensor ||
  (typeof value === "object" &&
    (value as Tensor | null)?.[Symbol.toStringTag] === "Tensor" &&
    "dataSync" in (value as object));

const adopted = new WeakMap<Tensor, Tensor>();

/** The same values as a tensor of another copy. That may be another release, so only its public members are used. */
function adopt(tensor: Tensor): Tensor {
  if (!adopted.has(tensor)) {
    const data = parseLiteral("read", tensor.dataSync(), tensor.dtype);
    adopted.set(tensor, fromData({ ...data, shape: [...tensor.shape] }, openDevice(tensor.device)));
  }
  return adopted.get(tensor) as Tensor;
}

/** Computes an expression whose shape depends on its data, unless it is traced. */
export function withKnownShape(expression: Expression): Expression {
  if (expression.scope !== undefined || isStatic(expression)) return expression;
  compute([expression]);
  dataIn(expression, "a size that depends on data");
  return expression;
}

export const typeOf = (operation: string, tensor: Tensor): TensorType =>
  withKnownShape(expressionOf(tensor, operation));

/** The tensor takes the bytes, which nothing may change afterwards. */
export const fromData = (data: TensorHandle, device: Device): Tensor => wrap(dataExpression(data, device));

/** A synchronous read, which gives the tensor's own bytes. The caller must not change them. */
export function dataOf(tensor: Tensor, operation = "read"): TensorData {
  const expression = expressionOf(tensor, operation);
  requireUntraced(expression);
  // Refused even if the bytes have been fetched, so that whether a read works never depends on what was read before.
  if (!expression.device.blocks) throw cannotWait(operation, expression.device);
  compute([expression]);
  return fetchDataSync(dataIn(expression));
}
