/** The leaves of custom kernels: constants, and strided views of arguments. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { atLeast } from "../../graph/condition.ts";
import { countOf, elementsOf } from "../../graph/data.ts";
import type { DType } from "../../graph/dtype.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf, requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import { checkDType, type Element, isElement, parseLiteral } from "../literal.ts";
import { deviceAmong, toTensor } from "../operands.ts";
import { spell } from "../plain-data.ts";
import { define, type KernelValue } from "./value.ts";

/** Element `[i, j, …]` is element `offset + i·strides[0] + j·strides[1] + …` of the argument, in row-major order. */
export interface View {
  readonly shape: readonly number[];
  /** Row-major by default. They may be zero or negative. */
  readonly strides?: readonly number[];
  readonly offset?: number;
}

export function constant(value: Element, dtype: DType, ...extra: []): KernelValue {
  requireNoMore("constant", extra);
  if (!isElement(value)) throw new TensorkilnError("argument", `constant: ${spell(value)} is not a scalar`);
  const data = parseLiteral("constant", value, checkDType("constant", dtype));
  return define(dtype, [], {
    label: `constant ${spell(elementsOf(data)[0])}`,
    operands: [],
    isConstant: true,
    compute: (_, args) => toTensor("constant", value, dtype, deviceAmong("apply", args)),
  });
}

/** Reads the argument at position `argument` of `apply`. */
export function load(argument: number, view: View, dtype: DType, ...extra: []): KernelValue {
  requireNoMore("load", extra);
  ops.requireWhole("load", "the argument's position", argument, 0);
  const isList = (list: unknown): list is number[] => Array.isArray(list) && list.every(Number.isSafeInteger);
  if (!isList(view?.shape) || view.shape.some((size) => size < 0)) {
    throw new TensorkilnError("shape", `load: ${spell(view?.shape)} is not a shape`);
  }
  const shape = [...view.shape];
  const { strides = shape.map((_, axis) => countOf(shape.slice(axis + 1))), offset = 0 } = optionsOf("load", view, {
    shape: "any",
    strides: "any",
    offset: "any",
  });
  if (!isList(strides) || strides.length !== shape.length || !Number.isSafeInteger(offset)) {
    throw new TensorkilnError("shape", `load: ${spell(view)} needs a whole offset and a whole stride for each axis`);
  }
  const checked = { shape, strides: [...strides], offset };
  if (countOf(shape) > 0 && reach(checked, Math.min) < 0) {
    throw new TensorkilnError("shape", `load: ${spell(view)} reads before the start of argument ${argument}`);
  }
  return define(checkDType("load", dtype), shape, {
    label: `load ${argument} strides=${spell(strides)} offset=${offset}`,
    operands: [],
    isConstant: false,
    compute: (_, args) => {
      if (argument < args.length) return viewStep(args[argument], argument, checked, dtype);
      throw new TensorkilnError(
        "argument",
        `apply: the kernel loads argument ${argument}, but there are ${args.length}`,
      );
    },
  });
}

/** The first position that a view reads, with `Math.min`, or the last, with `Math.max`. */
const reach = ({ shape, strides, offset }: Required<View>, side: (a: number, b: number) => number): number =>
  shape.reduce((position, size, axis) => position + side((size - 1) * strides[axis], 0), offset);

/** Each axis is a window over the flat argument, so the view is index arithmetic, with no copy and no index to check. */
const viewStep = lift("apply", (g: Builder, x: Value, argument: number, view: Required<View>, dtype: DType) => {
  const { shape, strides } = view;
  const problem = (what: string): string => `apply: argument ${argument} is ${formatType(x)}, but the kernel ${what}`;
  if (x.dtype !== dtype) throw new TensorkilnError("dtype", problem(`loads ${dtype}`));
  if (countOf(shape) === 0) return g.full(dtype, shape, 0);
  const [first, last] = [reach(view, Math.min), reach(view, Math.max)];
  g.require(atLeast(sz.product(x.shape), last + 1), () => problem(`loads its element ${last}`));

  const flat = ops.narrow(g, ops.flatten(g, x), 0, first, last - first + 1);
  const step = (axis: number): number => Math.abs(strides[axis]);
  const moving = [...shape.keys()]
    .filter((axis) => shape[axis] > 1 && step(axis) > 0)
    .sort((a, b) => step(b) - step(a));
  const sizes = moving.map((axis) => shape[axis]);
  const dense = moving.every((axis, i) => step(axis) === countOf(sizes.slice(i + 1)));
  const windows = (dense ? [] : moving).reduce((value, axis) => {
    const count = sz.sub(value.shape[0], (shape[axis] - 1) * step(axis));
    return g.emit({ kind: "window", axis: 0, count, taps: shape[axis], stride: 1, dilation: step(axis) }, [value])[0];
  }, flat);
  const inOrder = moving.toSorted((a, b) => a - b).map((axis) => moving.indexOf(axis));
  const upright = shape.map((size, axis) => (moving.includes(axis) ? size : 1));
  const placed = g.reshape(g.transpose(g.reshape(windows, sizes), inOrder), upright);
  const backward = moving.filter((axis) => strides[axis] < 0);
  return g.broadcast(ops.flip(g, placed, backward), shape);
});
