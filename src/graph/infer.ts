/** The typing rule of each primitive. A graph that passes them cannot address memory outside its tensors. */

import { TensorkilnError } from "../error.ts";
import { atLeast, atMost, type Condition, equal } from "./condition.ts";
import { bytesOf, type DType, isFloat, isInteger } from "./dtype.ts";
import { formatType, type ResultType, type TensorType } from "./graph.ts";
import { BINARY_DOMAINS, type Combiner, type Domain, type Op, type PlainKind, UNARY_DOMAINS } from "./primitives.ts";
import { procedureTypes, routineTypes } from "./routine-types.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";

/** Receives what a rule needs of the sizes and cannot see from their spelling. */
export type Require = (condition: Condition, message: () => string) => void;

/** What is wrong. One that takes work to spell is a function, since nearly all checks pass. */
type Problem = string | (() => string);

class Checker {
  private readonly op: Op;
  private readonly operands: readonly TensorType[];
  private readonly receiver: Require;

  constructor(op: Op, operands: readonly TensorType[], receiver: Require) {
    this.op = op;
    this.operands = operands;
    this.receiver = receiver;
  }

  /** Fails at once with a `shape` error. */
  shape(holds: boolean, problem: Problem): void {
    if (!holds) throw new TensorkilnError("shape", this.describe(problem));
  }

  dtype(holds: boolean, problem: Problem): void {
    if (!holds) throw new TensorkilnError("dtype", this.describe(problem));
  }

  require(condition: Condition, problem: Problem): void {
    this.receiver(condition, () => this.describe(problem));
  }

  private describe(problem: Problem): string {
    const text = typeof problem === "string" ? problem : problem();
    return `${displayName(this.op)}(${this.operands.map(formatType).join(", ")}): ${text}`;
  }
}

type Rule<K extends PlainKind> = (op: Op<K>, operands: readonly TensorType[], check: Checker) => ResultType[];

export function inferTypes<K extends PlainKind>(
  op: Op<K>,
  operands: readonly TensorType[],
  require: Require,
): ResultType[] {
  const check = new Checker(op as Op, operands, require);
  const [arity, rule] = RULES[op.kind as K];
  check.shape(arity === "some" ? operands.length > 0 : operands.length === arity, () => `takes ${arity} operands`);
  return rule(op, operands, check);
}

function displayName(op: Op): string {
  if ("operation" in op) return op.operation;
  return op.kind === "unary" || op.kind === "binary" || op.kind === "compare" ? op.fn : op.kind;
}

const RULES: { [K in PlainKind]: readonly [arity: number | "some", Rule<K>] } = {
  constant: [0, ({ data }) => [{ dtype: data.dtype, shape: data.shape }]],
  sizes: [
    0,
    ({ dtype, shape, values }, _, check) => {
      check.shape(values.length === sz.product(shape), () => `${values.length} values do not fill the shape`);
      return [{ dtype, shape }];
    },
  ],
  iota: [0, ({ dtype, length }, _, check) => [{ dtype, shape: sizes([length], check) }]],

  unary: [1, ({ fn }, operands, check) => [alike(operands, UNARY_DOMAINS[fn], check)]],
  binary: [2, ({ fn }, operands, check) => [alike(operands, BINARY_DOMAINS[fn], check)]],
  compare: [2, (_, operands, check) => [{ dtype: "bool", shape: alike(operands, "all", check).shape }]],
  select: [
    3,
    (_, [condition, ...choices], check) => {
      check.dtype(condition.dtype === "bool", "the condition must be bool");
      check.shape(sz.sameShape(condition.shape, choices[0].shape), "the shapes differ");
      return [alike(choices, "all", check)];
    },
  ],
  cast: [1, ({ dtype }, [{ shape }]) => [{ dtype, shape }]],
  bitcast: [
    1,
    ({ dtype }, [x], check) => {
      check.dtype(
        bytesOf(dtype) === bytesOf(x.dtype) && ![dtype, x.dtype].includes("bool"),
        () => `cannot be ${dtype}`,
      );
      return [{ dtype, shape: x.shape }];
    },
  ],
  cube: [3, (_, operands, check) => [alike(operands, "float", check)]],

  reduce: [
    1,
    ({ fn, axes }, [x], check) => {
      for (const [i, axis] of axes.entries()) {
        hasAxis(x, axis, check);
        check.shape(i === 0 || axes[i - 1] < axis, "the axes must ascend");
      }
      return [{ dtype: combinable(x, fn, check), shape: x.shape.filter((_, axis) => !axes.includes(axis)) }];
    },
  ],
  cumulate: [
    1,
    ({ fn, axis }, [x], check) => {
      hasAxis(x, axis, check);
      return [{ dtype: combinable(x, fn, check), shape: x.shape }];
    },
  ],
  contract: [2, inferContraction],

  broadcast: [
    1,
    ({ shape }, [x], check) => {
      const fits = x.shape.length === shape.length && x.shape.every((size, i) => size === 1 || sz.same(size, shape[i]));
      check.shape(fits, () => `cannot become ${sz.formatShape(shape)}`);
      return [{ dtype: x.dtype, shape: sizes(shape, check) }];
    },
  ],
  reshape: [
    1,
    ({ shape }, [x], check) => {
      check.require(equal(sz.product(shape), sz.product(x.shape)), () => `cannot become ${sz.formatShape(shape)}`);
      return [{ dtype: x.dtype, shape: sizes(shape, check) }];
    },
  ],
  transpose: [
    1,
    ({ axes }, [x], check) => {
      const permutes = axes.length === x.shape.length && x.shape.every((_, axis) => axes.includes(axis));
      check.shape(permutes, () => `[${axes.join(", ")}] is no order of its axes`);
      return [{ dtype: x.dtype, shape: axes.map((axis) => x.shape[axis]) }];
    },
  ],
  slice: [
    1,
    ({ starts, steps, shape }, [x], check) => {
      oneForEachAxis(x, [starts, steps, shape], check);
      for (const [axis, length] of shape.entries()) {
        const reach = sz.mul(sz.sub(length, 1), steps[axis]);
        const ends = [starts[axis], sz.add(starts[axis], reach)];
        within(x, axis, steps[axis] < 0 ? ends.reverse() : ends, length, check);
      }
      return [{ dtype: x.dtype, shape: sizes(shape, check) }];
    },
  ],
  window: [
    1,
    ({ axis, count, taps, stride, dilation }, [x], check) => {
      hasAxis(x, axis, check);
      check.shape(stride >= 1 && dilation >= 1, "stride and dilation must be positive");
      const last = sz.add(sz.mul(sz.sub(count, 1), stride), sz.mul(sz.sub(taps, 1), dilation));
      within(x, axis, [0, last], sz.mul(count, taps), check);
      return [{ dtype: x.dtype, shape: sizes([...x.shape.with(axis, count), taps], check) }];
    },
  ],
  pad: [
    1,
    ({ before, after }, [x], check) => {
      oneForEachAxis(x, [sizes(before, check), sizes(after, check)], check);
      return [{ dtype: x.dtype, shape: x.shape.map((size, axis) => sz.sum([before[axis], size, after[axis]])) }];
    },
  ],
  concat: [
    "some",
    ({ axis }, operands, check) => {
      const [first] = operands;
      for (const x of operands) {
        check.dtype(x.dtype === first.dtype, "the dtypes differ");
        alikeBeside(axis, first, x, check);
      }
      return [{ dtype: first.dtype, shape: first.shape.with(axis, sz.sum(operands.map((x) => x.shape[axis]))) }];
    },
  ],

  gather: [
    2,
    ({ axis }, [x, indices], check) => {
      indexes(x, axis, indices, check);
      return [{ dtype: x.dtype, shape: indices.shape }];
    },
  ],
  scatter: [
    3,
    ({ axis, fn }, [x, indices, updates], check) => {
      indexes(x, axis, indices, check);
      check.dtype(updates.dtype === x.dtype, "the updates have another dtype");
      check.shape(sz.sameShape(indices.shape, updates.shape), "indices and updates differ in shape");
      return [{ dtype: fn === "replace" ? x.dtype : combinable(x, fn, check), shape: x.shape }];
    },
  ],

  extent: [
    1,
    (_, [x], check) => {
      check.dtype(isInteger(x.dtype), "needs an integer");
      check.shape(x.shape.length === 0, "needs a scalar");
      return [{ dtype: "int32", shape: [null] }];
    },
  ],
  check: [0, () => []],
  routine: [
    "some",
    ({ routine }, operands, check) => {
      const types = routineTypes(routine, operands);
      check.shape(types !== undefined, () => `these are no operands for ${routine.name}`);
      return types as ResultType[];
    },
  ],
  procedure: ["some", ({ procedure }, operands) => procedureTypes(procedure, operands)],
};

function inferContraction(op: Op<"contract">, operands: readonly TensorType[], check: Checker): ResultType[] {
  const { left, right, rank } = op;
  const [a, b] = operands;
  check.dtype(a.dtype === b.dtype && a.dtype !== "bool", "needs numbers of one dtype");
  const sizeOfLabel = new Map<number, Size>();
  for (const [side, labels] of [left, right].entries()) {
    const { shape } = operands[side];
    check.shape(labels.length === shape.length && new Set(labels).size === shape.length, "needs a label for each axis");
    for (const [axis, label] of labels.entries()) {
      check.shape(sz.same(sizeOfLabel.get(label) ?? shape[axis], shape[axis]), "paired axes differ in size");
      const shared = left.includes(label) && right.includes(label);
      check.shape(label >= 0 && (label < rank || shared), "a summed axis must be in both operands");
      sizeOfLabel.set(label, shape[axis]);
    }
  }
  const shape = Array.from({ length: rank }, (_, label) => sizeOfLabel.get(label) ?? null);
  check.shape(!shape.includes(null), "an axis of the result is in neither operand");
  return [{ dtype: a.dtype, shape }];
}

export function inDomain(dtype: DType, domain: Domain): boolean {
  if (domain === "all") return true;
  if (isFloat(dtype)) return domain === "float" || domain === "number";
  return domain === "bits" || (domain !== "float" && isInteger(dtype));
}

function alike(operands: readonly TensorType[], domain: Domain, check: Checker): TensorType {
  const { dtype, shape } = operands[0];
  check.dtype(inDomain(dtype, domain), () => `is not defined for ${dtype}`);
  for (let i = 1; i < operands.length; i++) {
    const other = operands[i];
    check.dtype(other.dtype === dtype, "the dtypes differ");
    check.shape(sz.sameShape(other.shape, shape), "the shapes differ");
  }
  return { dtype, shape };
}

const combinable = (x: TensorType, fn: Combiner, check: Checker): DType => alike([x], BINARY_DOMAINS[fn], check).dtype;

function hasAxis(x: TensorType, axis: number, check: Checker): void {
  check.shape(Number.isInteger(axis) && axis >= 0 && axis < x.shape.length, () => `there is no axis ${axis}`);
}

function oneForEachAxis(x: TensorType, lists: readonly (readonly Size[])[], check: Checker): void {
  for (const list of lists) check.shape(list.length === x.shape.length, "needs one entry for each axis");
}

function alikeBeside(axis: number, a: TensorType, b: TensorType, check: Checker): void {
  hasAxis(a, axis, check);
  hasAxis(b, axis, check);
  check.shape(
    sz.sameShape(a.shape.with(axis, 0), b.shape.with(axis, 0)),
    () => `the shapes differ beside axis ${axis}`,
  );
}

function indexes(x: TensorType, axis: number, indices: TensorType, check: Checker): void {
  check.dtype(isInteger(indices.dtype), "indices must be integers");
  alikeBeside(axis, x, indices, check);
}

function sizes(shape: readonly Size[], check: Checker): readonly Size[] {
  for (const size of shape) {
    if (typeof size === "number") check.shape(Number.isSafeInteger(size) && size >= 0, () => `${size} is not a size`);
    else if (!sz.provesNonNegative(size)) check.require(atLeast(size, 0), () => `the size ${size.key} is negative`);
  }
  return shape;
}

/** Positions `first` to `last` lie on the axis, unless there are none: a count of 0 makes both products 0. */
function within(x: TensorType, axis: number, [first, last]: readonly Size[], count: Size, check: Checker): void {
  const any = sz.min(count, 1);
  for (const { size } of [atLeast(first, 0), atMost(last, sz.sub(x.shape[axis], 1))]) {
    if (sz.provesNonNegative(size)) continue;
    const problem = (): string => `positions ${sz.keyOf(first)} to ${sz.keyOf(last)} leave axis ${axis}`;
    check.require(atLeast(sz.mul(size, any), 0), problem);
  }
}
