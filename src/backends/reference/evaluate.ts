/** Evaluates one primitive on concrete tensors. A result may share its bytes with an operand or a constant. */

import { present } from "../../error.ts";
import { failedCheck, holds } from "../../graph/condition.ts";
import { unsealed } from "../../graph/constant.ts";
import { elementsOf, fromElements, scalarData, type TensorData } from "../../graph/data.ts";
import type { DType } from "../../graph/dtype.ts";
import { sizeFromData } from "../../graph/limits.ts";
import type { Op, PlainKind } from "../../graph/primitives.ts";
import type { Bindings, Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { accumulate, contract, cumulate, map, reduce, zip } from "./arithmetic.ts";
import { cube } from "./cube.ts";
import { concat, copyOf, indexedOffsets, offsetOf, place, read, select, view, write } from "./data-movement.ts";
import { runRoutine } from "./routines.ts";
import { binaryFunction, COMPARISONS, castFunction, unaryFunction } from "./scalars.ts";
import { offsetsOf, stridesOf } from "./strides.ts";

type Rule<K extends PlainKind> = (
  op: Op<K>,
  inputs: readonly TensorData[],
  bindings: Bindings,
) => TensorData | TensorData[];

export function evaluateOp<K extends PlainKind>(
  op: Op<K>,
  inputs: readonly TensorData[],
  bindings: Bindings,
): TensorData[] {
  return [RULES[op.kind as K](op, inputs, bindings)].flat();
}

export const evaluateSizes = (sizes: readonly Size[], bindings: Bindings): number[] =>
  sizes.map((size) => sz.evaluate(size, bindings));

export const iota = (dtype: DType, length: number): TensorData =>
  fromElements(dtype, [length], offsetsOf([length], [1]));

const RULES: { [K in PlainKind]: Rule<K> } = {
  constant: ({ data }) => unsealed(data),
  sizes: ({ dtype, shape, values }, _, bindings) => fromElements(dtype, shape, evaluateSizes(values, bindings)),
  iota: ({ dtype, length }, _, bindings) => iota(dtype, sz.evaluate(length, bindings)),

  unary: ({ fn }, [x]) => map(x.dtype, x, unaryFunction(fn, x.dtype)),
  binary: ({ fn }, [a, b]) => zip(a.dtype, a, b, binaryFunction(fn, a.dtype)),
  compare: ({ fn }, [a, b]) => zip("bool", a, b, COMPARISONS[fn]),
  select: (_, [condition, whenTrue, whenFalse]) => select(condition, whenTrue, whenFalse),
  cast: ({ dtype }, [x]) => map(dtype, x, castFunction(x.dtype, dtype)),
  bitcast: ({ dtype }, [x]) => ({ ...x, dtype }),
  cube: ({ part }, direction) => cube(part, direction),

  reduce: (op, [x]) => reduce(op, x),
  cumulate: (op, [x]) => cumulate(op, x),
  contract: (op, [a, b]) => contract(op, a, b),

  broadcast: ({ shape }, [x], bindings) => {
    const strides = stridesOf(x.shape).map((stride, axis) => (x.shape[axis] === 1 ? 0 : stride));
    return view(x, evaluateSizes(shape, bindings), strides);
  },
  reshape: ({ shape }, [x], bindings) => ({ ...x, shape: evaluateSizes(shape, bindings) }),
  transpose: ({ axes }, [x]) => {
    const permute = (list: readonly number[]): number[] => axes.map((axis) => list[axis]);
    return view(x, permute(x.shape), permute(stridesOf(x.shape)));
  },
  slice: ({ starts, steps, shape }, [x], bindings) => {
    const strides = stridesOf(x.shape);
    const stepped = strides.map((stride, axis) => stride * steps[axis]);
    return view(x, evaluateSizes(shape, bindings), stepped, offsetOf(evaluateSizes(starts, bindings), strides));
  },
  window: ({ axis, count, taps, stride, dilation }, [x], bindings) => {
    const strides = stridesOf(x.shape);
    const shape = [...x.shape.with(axis, sz.evaluate(count, bindings)), sz.evaluate(taps, bindings)];
    return view(x, shape, [...strides.with(axis, strides[axis] * stride), strides[axis] * dilation]);
  },
  pad: (op, [x], bindings) => {
    const [before, after] = [evaluateSizes(op.before, bindings), evaluateSizes(op.after, bindings)];
    const shape = x.shape.map((size, axis) => before[axis] + size + after[axis]);
    const still = shape.map(() => 0);
    return place(x, view(scalarData(x.dtype, op.value), shape, still), before);
  },
  concat: ({ axis }, parts) => concat(parts, axis),

  gather: (op, [x, indices]) => read(x, indices.shape, indexedOffsets(x, indices, op.axis, op)),
  scatter: ({ axis, fn, operation }, [x, indices, updates]) => {
    const offsets = indexedOffsets(x, indices, axis, { operation });
    return fn === "replace" ? write(updates, copyOf(x), offsets) : accumulate(fn, x, updates, offsets);
  },

  extent: (_, [x]) => {
    const length = sizeFromData(elementsOf(x)[0]);
    // The elements are made only if they are read. Usually just the length is, and a loop's limit may exceed any memory.
    let bytes: Uint8Array | undefined;
    return {
      dtype: "int32",
      shape: [length],
      get bytes(): Uint8Array {
        bytes ??= iota("int32", length).bytes;
        return bytes;
      },
    };
  },
  check: ({ condition, message }, _, bindings) => {
    if (!holds(condition, bindings)) throw failedCheck(message, condition, (symbol) => sz.evaluate(symbol, bindings));
    return [];
  },
  procedure: () => present<TensorData>(undefined, "interpreter for a procedure, which only a CPU runs"),
  routine: ({ routine }, inputs) => runRoutine(routine, inputs),
};
