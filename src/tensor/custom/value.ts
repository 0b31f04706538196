/** The values of custom kernels: immutable, checked when they are made, and compared by structure. */

import { sha256 } from "#host/formats/sha256";
import { present, TensorkilnError } from "../../error.ts";
import type { DType } from "../../graph/dtype.ts";
import { formatType } from "../../graph/graph.ts";
import { requireNoMore } from "../arguments.ts";
import { spell } from "../plain-data.ts";
import { isTensor, type Tensor } from "../tensor.ts";
import { declareImmutable } from "../trees/containers.ts";

export interface Definition {
  /** The operation and its settings. Values with one label and equal operands are equal. */
  readonly label: string;
  readonly operands: readonly KernelValue[];
  /** Whether it is a scalar made of constants alone, which `binary` and `select` repeat as needed. */
  readonly isConstant: boolean;
  compute(operands: readonly Tensor[], args: readonly Tensor[]): Tensor;
}

export let define: (dtype: DType, shape: readonly number[], definition: Definition) => KernelValue;
export let definitionOf: (operation: string, value: KernelValue) => Definition;

export class KernelValue {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly #definition: Definition;

  static {
    declareImmutable(KernelValue);
    define = (dtype, shape, definition) => new KernelValue(dtype, shape, definition);
    definitionOf = (operation, value) => {
      if (value instanceof KernelValue) return value.#definition;
      throw new TensorkilnError(
        "argument",
        `${operation}: ${isTensor(value) ? "a tensor" : spell(value)} is not a kernel value`,
      );
    };
  }

  private constructor(dtype: DType, shape: readonly number[], definition: Definition) {
    this.dtype = dtype;
    this.shape = Object.freeze([...shape]);
    this.#definition = definition;
    Object.freeze(this);
  }

  toString(): string {
    return format(this);
  }
}

/** Visits each value behind `root` once, operands first, however deep it is and however often it is used. */
function fold<Result>(
  operation: string,
  root: KernelValue,
  visit: (value: KernelValue, definition: Definition, operands: Result[]) => Result,
): Result {
  const results = new Map<KernelValue, Result>();
  for (const stack = [root]; stack.length > 0; ) {
    const value = stack[stack.length - 1];
    const definition = definitionOf(operation, value);
    const waiting = definition.operands.findIndex((operand) => !results.has(operand));
    if (waiting >= 0) {
      stack.push(definition.operands[waiting]);
      continue;
    }
    const operands = definition.operands.map((operand) => results.get(operand) as Result);
    results.set(value, visit(value, definition, operands));
    stack.pop();
  }
  return present(results.get(root), "kernel result");
}

/** Runs a kernel on tensors. It is lazy, and fuses, differentiates and maps like any other operation. */
export function apply(kernel: KernelValue, args: readonly Tensor[], ...extra: []): Tensor {
  requireNoMore("apply", extra);
  if (!Array.isArray(args) || !args.every(isTensor)) {
    throw new TensorkilnError("argument", "apply: the arguments must be an array of tensors");
  }
  return fold<Tensor>("apply", kernel, (_, { compute }, operands) => compute(operands, args));
}

/** One line for each distinct value. Equal kernels print alike, whether or not they share their equal parts. */
export function format(kernel: KernelValue): string {
  const names = new Map<string, string>();
  fold<string>("format", kernel, (value, { label }, operands) => {
    const line = `${formatType(value)} = ${label}${operands.length > 0 ? `(${operands.join(", ")})` : ""}`;
    const name = names.get(line) ?? `%${names.size}`;
    names.set(line, name);
    return name;
  });
  return Array.from(names, ([line, name]) => `${name}: ${line}`).join("\n");
}

/** A total order: -1, 0 or 1, and 0 exactly for equal kernels. */
export function compare(a: KernelValue, b: KernelValue): number {
  const [first, second] = [format(a), format(b)];
  return first < second ? -1 : Number(first > second);
}

export const equals = (a: KernelValue, b: KernelValue): boolean => compare(a, b) === 0;

/** SHA-256 in hexadecimal, the same in every process. */
export const hash = (kernel: KernelValue): string => sha256(format(kernel));
