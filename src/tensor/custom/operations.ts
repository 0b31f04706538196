/** The operations of custom kernels. Each is the tensor API's own, with no promotion and no broadcasting. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { countOf } from "../../graph/data.ts";
import type { DType } from "../../graph/dtype.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import { sameShape } from "../../graph/size.ts";
import { failWhere } from "../../ops/assertions.ts";
import { axesOf, axisOf, requireDomain, requireWhole } from "../../ops/checks.ts";
import { optionsOf, requireNoMore } from "../arguments.ts";
import * as tk from "../functions/index.ts";
import { lift } from "../lift.ts";
import { type Element, parseLiteral, toNestedArray } from "../literal.ts";
import { spell } from "../plain-data.ts";
import type { Tensor } from "../tensor.ts";
import { define, definitionOf, type KernelValue } from "./value.ts";

// biome-ignore format: a list of words.
const UNARY = [
  "neg", "negative", "abs", "sign", "square", "reciprocal", "floor", "ceil", "trunc", "round", "sqrt", "rsqrt", "exp",
  "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh",
  "acosh", "atanh", "erf", "sigmoid", "relu", "gelu", "silu", "mish", "softplus", "isnan", "isinf", "isfinite",
  "signbit", "logicalNot", "bitwiseInvert",
] as const;

// biome-ignore format: a list of words.
const BINARY = [
  "add", "sub", "subtract", "mul", "multiply", "div", "divide", "floorDivide", "remainder", "fmod", "pow", "maximum",
  "minimum", "atan2", "logaddexp", "equal", "notEqual", "less", "lessEqual", "greater", "greaterEqual", "logicalAnd",
  "logicalOr", "logicalXor", "bitwiseAnd", "bitwiseOr", "bitwiseXor", "bitwiseLeftShift", "bitwiseRightShift",
] as const;

const REDUCTIONS = ["sum", "prod", "max", "min"] as const;

export type UnaryName = (typeof UNARY)[number];
export type BinaryName = (typeof BINARY)[number];
export type ReductionName = (typeof REDUCTIONS)[number];

export type Layout =
  | { readonly kind: "broadcast"; readonly shape: readonly number[] }
  | { readonly kind: "narrow"; readonly axis: number; readonly start: number; readonly length: number }
  | { readonly kind: "transpose"; readonly axes: readonly number[] }
  /** Makes one axis several, whose sizes multiply to its own. */
  | { readonly kind: "split"; readonly axis: number; readonly sizes: readonly number[] }
  /** Makes `count` axes, from `axis` on, one. */
  | { readonly kind: "merge"; readonly axis: number; readonly count: number }
  | { readonly kind: "flip"; readonly axis: number }
  | {
      readonly kind: "pad";
      readonly axis: number;
      readonly before: number;
      readonly after: number;
      readonly value?: Element;
    };

const LAYOUT_FIELDS: Readonly<Record<Layout["kind"], readonly string[]>> = {
  broadcast: ["shape"],
  narrow: ["axis", "start", "length"],
  transpose: ["axes"],
  split: ["axis", "sizes"],
  merge: ["axis", "count"],
  flip: ["axis"],
  pad: ["axis", "before", "after", "value"],
};

const FUNCTIONS: typeof tk = { ...tk };

/**
 * Looks a function up by name. It also gives the first of its aliases, so that kernels which differ only in those are
 * equal.
 */
function named<Name extends keyof typeof tk>(
  operation: string,
  names: readonly Name[],
  name: Name,
): [Name, (typeof tk)[Name]] {
  const canonical = names.includes(name) && names.find((other) => FUNCTIONS[other] === FUNCTIONS[name]);
  if (canonical) return [canonical, FUNCTIONS[name]];
  throw new TensorkilnError("argument", `${operation}: ${spell(name)} is not one of ${names.join(", ")}`);
}

/** Finds the type of an operation, and its errors, by applying it to lazy tensors that are never read. */
function derive(
  label: string,
  operands: readonly KernelValue[],
  compute: (...tensors: Tensor[]) => Tensor,
): KernelValue {
  const constants = operands.map((operand) => definitionOf(label, operand).isConstant);
  const { dtype, shape } = compute(...operands.map((operand) => tk.zeros(operand.shape, { dtype: operand.dtype })));
  const isConstant = shape.length === 0 && !constants.includes(false);
  return define(dtype, shape, { label, operands, isConstant, compute: (tensors) => compute(...tensors) });
}

function requireAlike(name: string, operands: readonly KernelValue[], sameDType: readonly KernelValue[]): void {
  const varying = operands.filter((operand) => !definitionOf(name, operand).isConstant);
  const described = (): string => `${name} of ${operands.map(formatType).join(" and ")}`;
  if (sameDType.some(({ dtype }) => dtype !== sameDType[0].dtype)) {
    throw new TensorkilnError("dtype", `${described()}: the dtypes differ, and only cast changes one`);
  }
  if (varying.some(({ shape }) => !sameShape(shape, varying[0].shape))) {
    throw new TensorkilnError("shape", `${described()}: the shapes differ, and only constants broadcast by themselves`);
  }
}

function elementwise(
  name: string,
  operands: readonly KernelValue[],
  compute: (...tensors: Tensor[]) => Tensor,
): KernelValue {
  requireAlike(name, operands, operands);
  const result = derive(name, operands, compute);
  // A result of another dtype means that the tensor API has promoted the operands, which a custom kernel must not do.
  const isTest = result.dtype === "bool" && !name.startsWith("logical");
  if (isTest || result.dtype === operands[0].dtype) return result;
  throw new TensorkilnError(
    "dtype",
    `${name} is not defined for ${formatType(operands[0])}: cast it to ${result.dtype}`,
  );
}

export function unary(operation: UnaryName, x: KernelValue, ...extra: []): KernelValue {
  requireNoMore("unary", extra);
  const [name, compute] = named("unary", UNARY, operation);
  return elementwise(name, [x], (tensor) => compute(tensor));
}

/** The operands have one dtype, and one shape unless one is a constant. */
export function binary(operation: BinaryName, a: KernelValue, b: KernelValue, ...extra: []): KernelValue {
  requireNoMore("binary", extra);
  const [name, compute] = named("binary", BINARY, operation);
  return elementwise(name, [a, b], compute);
}

export function select(
  condition: KernelValue,
  whenTrue: KernelValue,
  whenFalse: KernelValue,
  ...extra: []
): KernelValue {
  requireNoMore("select", extra);
  requireAlike("select", [condition, whenTrue, whenFalse], [whenTrue, whenFalse]);
  return derive("select", [condition, whenTrue, whenFalse], tk.where);
}

export function cast(x: KernelValue, dtype: DType, ...extra: []): KernelValue {
  requireNoMore("cast", extra);
  return derive("cast", [x], (tensor) => tk.astype(tensor, dtype));
}

/** Names a value that is used more than once. */
export function id(x: KernelValue, ...extra: []): KernelValue {
  requireNoMore("id", extra);
  return derive("id", [x], (tensor) => tensor);
}

/** Narrow integers add up in 32 bits, and their total must fit where they came from. */
const narrowed = lift("reduce", (g: Builder, total: Value, dtype: DType) => {
  if (total.dtype === dtype) return total;
  const result = g.cast(total, dtype);
  const problem = `the result does not fit in ${dtype}. Cast to a wider dtype first`;
  return failWhere(g, g.compare("notEqual", g.cast(result, total.dtype), total), result, "reduce", {
    code: "overflow",
    problem,
  });
});

/** The axis stays, with size 1, and so does the dtype. */
export function reduce(operation: ReductionName, x: KernelValue, axis: number, ...extra: []): KernelValue {
  requireNoMore("reduce", extra);
  const [name, compute] = named("reduce", REDUCTIONS, operation);
  definitionOf("reduce", x);
  if (name === "sum" || name === "prod") requireDomain(name, x, "number");
  const along = axisOf("reduce", x, axis);
  return derive(`${name} axis=${along}`, [x], (tensor) =>
    narrowed(compute(tensor, along, { keepdims: true }), x.dtype),
  );
}

export function layout(description: Layout, x: KernelValue, ...extra: []): KernelValue {
  requireNoMore("layout", extra);
  definitionOf("layout", x);
  const [settings, compute] = arrange(description, x);
  const fields = ["kind", ...LAYOUT_FIELDS[description.kind]];
  optionsOf<object>("layout", description, Object.fromEntries(fields.map((name) => [name, "any"])));
  return derive(`${description.kind} ${settings}`.trimEnd(), [x], compute);
}

/** What tells a layout from others that give the same shape, and its function. */
function arrange(description: Layout, x: KernelValue): [settings: string, compute: (tensor: Tensor) => Tensor] {
  const along = (axis: number): number => axisOf(description.kind, x, axis);
  const fail = (problem: string): never => {
    throw new TensorkilnError("shape", `${description.kind}: ${problem} of ${formatType(x)}`);
  };
  switch (description?.kind) {
    case "broadcast": {
      const shape = [description.shape].flat();
      return ["", (tensor) => tk.broadcastTo(tensor, shape)];
    }
    case "narrow": {
      const [axis, { start, length }] = [along(description.axis), description];
      if (start < 0) fail(`${start} is before the start of axis ${axis}`);
      return [`axis=${axis} start=${start}`, (tensor) => tk.narrow(tensor, axis, start, length)];
    }
    case "transpose": {
      const axes = axesOf("transpose", x, description.axes ?? []);
      return [`axes=${spell(axes)}`, (tensor) => tk.permuteDims(tensor, axes)];
    }
    case "split": {
      const [axis, sizes] = [along(description.axis), [description.sizes].flat()];
      if (countOf(sizes) !== x.shape[axis] || sizes.some((size) => size < 0))
        fail(`${spell(sizes)} is not axis ${axis}`);
      return [`axis=${axis}`, (tensor) => tk.reshape(tensor, x.shape.toSpliced(axis, 1, ...sizes))];
    }
    case "merge": {
      const [axis, { count }] = [along(description.axis), description];
      if (!(count >= 1 && axis + count <= x.shape.length)) fail(`there are no ${count} axes from axis ${axis}`);
      return [`axis=${axis}`, (tensor) => tk.flatten(tensor, axis, axis + count - 1)];
    }
    case "flip": {
      const axis = along(description.axis);
      return [`axis=${axis}`, (tensor) => tk.flip(tensor, axis)];
    }
    case "pad": {
      const [axis, { before, after, value = 0 }] = [along(description.axis), description];
      for (const amount of [before, after]) requireWhole("pad", "an amount", amount, 0);
      const margins = x.shape.map((_, i): [number, number] => (i === axis ? [before, after] : [0, 0]));
      const fill = toNestedArray(parseLiteral("pad", value, x.dtype)) as Element;
      return [
        `axis=${axis} before=${before} value=${spell(fill)}`,
        (tensor) => tk.pad(tensor, margins, { value: fill }),
      ];
    }
    default:
      throw new TensorkilnError("argument", `layout: ${spell(description)} is not a layout`);
  }
}
