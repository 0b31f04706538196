/** Each primitive without regions, as ONNX nodes. */

import { TensorkilnError } from "../../error.ts";
import { type DType, isFloat } from "../../graph/dtype.ts";
import { identityOf, type Node, producer, type TensorType, type Value } from "../../graph/graph.ts";
import type { Combiner, Op, PlainKind } from "../../graph/primitives.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { SourceValue } from "../../graph/source.ts";
import { elementTypeCode } from "../element-types.ts";
import * as arithmetic from "./arithmetic.ts";
import { reordered, workingType } from "./arithmetic.ts";
import { Writer } from "./writer.ts";

/** One node, as it is being written. */
export interface Site {
  readonly w: Writer;
  readonly inputs: readonly Value[];
  readonly output: Value;
  nameOf(value: Value): string;
}

type Translation<K extends PlainKind> = (site: Site, op: Op<K>) => string | readonly string[];

const refuse = (what: string): never => {
  throw new TensorkilnError("unsupported", `the program cannot be saved as ONNX, which has no ${what}`);
};

const working = ({ w, nameOf }: Site, value: Value): string =>
  w.cast(nameOf(value), value.dtype, workingType(value.dtype));

/** `compute` takes the operands in their working types, and gives the result in its own. */
const inWorkingType =
  <K extends PlainKind>(compute: (site: Site, op: Op<K>, operands: string[]) => string): Translation<K> =>
  (site, op) =>
    site.w.cast(
      compute(
        site,
        op,
        site.inputs.map((input) => working(site, input)),
      ),
      workingType(site.output.dtype),
      site.output.dtype,
    );

export const flipped = (w: Writer, x: string, axes: readonly number[]): string =>
  axes.length === 0
    ? x
    : w.op(
        "Slice",
        x,
        ...[-1n, -(2n ** 63n)].map((end) => w.ints(...axes.map(() => end))),
        w.ints(...axes),
        w.ints(...axes.map(() => -1)),
      );

/** The vector of positions behind indices that choose whole slices of an axis, if that is what they do. */
function slicesOf({ w, nameOf }: Site, indices: Value, axis: number): string | undefined {
  const source = producer(indices, "broadcast")?.inputs[0];
  if (!source?.shape.every((size, i) => (i === axis ? sz.same(size, indices.shape[i]) : size === 1))) return undefined;
  return w.cast(w.reshape(nameOf(source), [source.shape[axis]]), source.dtype, "int64");
}

function contract({ w, inputs, output }: Site, { left, right, rank }: Op<"contract">, [a, b]: string[]): string {
  const results = [...Array(rank).keys()];
  const [batch, rows, columns] = [
    results.filter((label) => left.includes(label) && right.includes(label)),
    results.filter((label) => !right.includes(label)),
    results.filter((label) => !left.includes(label)),
  ];
  const summed = left.filter((label) => label >= rank);
  const sizeOf = (label: number): Size => inputs[0].shape[left.indexOf(label)] ?? inputs[1].shape[right.indexOf(label)];
  const matrices = (x: string, labels: readonly number[], ...sides: number[][]): string => {
    const groups = [...(batch.length > 0 ? [batch] : []), ...sides];
    return w.reshape(
      w.transpose(
        x,
        groups.flat().map((label) => labels.indexOf(label)),
      ),
      groups.map((group) => sz.product(group.map(sizeOf))),
    );
  };
  const order = [...batch, ...rows, ...columns];
  const product = w.op("MatMul", matrices(a, left, rows, summed), matrices(b, right, summed, columns));
  return w.transpose(
    w.reshape(
      product,
      order.map((label) => output.shape[label]),
    ),
    results.map((label) => order.indexOf(label)),
  );
}

/** The totals of no element along an axis, of the first, of the first two, and so on. `x` is in its working type. */
function runningTotals(w: Writer, x: string, { dtype, shape }: TensorType, fn: Combiner, axis: number): string {
  const work = workingType(dtype);
  const identity = w.scalar(work, identityOf(fn, dtype));
  const padded = w.op("Concat", w.op("Expand", identity, w.shape(shape.with(axis, 1))), x, { axis });
  if (fn === "add") return w.op("CumSum", padded, w.scalar("int64", axis));
  const inner = new Writer(w.shared, w);
  const declared = (type: DType, rank: number): SourceValue => ({
    name: w.fresh(),
    dtype: type,
    shape: Array(rank).fill(null),
  });
  const inputs = [declared("int64", 0), declared("bool", 0), declared(work, shape.length - 1)];
  const outputs = [declared("bool", 0), declared(work, shape.length - 1), declared(work, shape.length - 1)];
  const [trip, proceed, before] = inputs.map(({ name }) => name);
  const total = arithmetic.binary(inner, fn, before, inner.op("Gather", padded, trip, { axis }), dtype);
  for (const [i, { name }] of outputs.entries()) inner.add("Identity", [i === 0 ? proceed : total], [name]);
  const body = {
    inputs,
    outputs,
    constants: new Map(),
    nodes: inner.nodes.map((node) => ({ ...node, version: 0 })),
    functions: [],
  };
  const start = w.op("Expand", identity, w.shape(shape.toSpliced(axis, 1)));
  const [, rows] = w.many(2, "Loop", [w.scalarSize(sz.add(shape[axis], 1)), w.scalar("bool", 1), start], { body });
  return w.transpose(rows, [...shape.keys()].slice(1).toSpliced(axis, 0, 0));
}

function reduce(
  { w, inputs: [{ shape }], output: { dtype } }: Site,
  { fn, axes }: Op<"reduce">,
  [x]: string[],
): string {
  // ONNX Runtime reduces integers through doubles, which neither wrap nor hold 64 bits, and misorders some int64.
  if (!isFloat(dtype) && (fn === "add" || fn === "mul" || workingType(dtype) === "int64")) {
    return axes
      .toSorted((a, b) => b - a)
      .reduce((rest, axis, done, all) => {
        const left = shape.filter((_, each) => !all.slice(0, done).includes(each));
        return w.op("Gather", runningTotals(w, rest, { dtype, shape: left }, fn, axis), w.scalar("int64", -1), {
          axis,
        });
      }, x);
  }
  const { op } = w;
  const [along, work] = [w.ints(...axes), workingType(dtype)];
  const over = (operator: string, operand: string): string => op(operator, operand, along, { keepdims: 0 });
  if (fn === "add" || fn === "mul") return over(fn === "add" ? "ReduceSum" : "ReduceProd", x);
  const name = fn === "max" ? "Max" : "Min";
  const extreme = over(`Reduce${name}`, x);
  // An empty axis gives the end of the working type's range, and a runtime may pass over a NaN.
  if (!isFloat(dtype)) return op(name, extreme, w.scalar(work, identityOf(fn, dtype)));
  const hasNan = op("Greater", over("ReduceMax", w.cast(op("IsNaN", x), "bool", "int32")), w.scalar("int32", 0));
  return op("Where", hasNan, w.scalar(work, Number.NaN), extreme);
}

function routine(site: Site, { routine }: Op<"routine">): string | string[] {
  const {
    w,
    inputs: [x],
    nameOf,
  } = site;
  const { op } = w;
  const [work, narrowed] = [workingType(x.dtype), (name: string): string => w.cast(name, "int64", "int32")];
  switch (routine.name) {
    case "derived":
      return nameOf(x);
    case "determinant":
      return w.cast(op("Det", working(site, x)), work, x.dtype);
    case "fourier":
      return w.cast(
        op("DFT", working(site, x), "", w.scalar("int64", x.shape.length - 2), { inverse: Number(routine.inverse) }),
        work,
        x.dtype,
      );
    case "uniqueRows":
      return w
        .many(3, "Unique", [reordered(w, working(site, x), x.dtype)], { axis: 0, sorted: Number(routine.sorted) })
        .slice(1)
        .map(narrowed);
    case "argsort": {
      if (x.shape.includes(0)) return op("Expand", w.scalar("int32", 0), w.shape(x.shape));
      const order = (keys: string): string =>
        w.many(2, "TopK", [keys, w.size(x.shape[x.shape.length - 1])], { largest: Number(routine.descending) })[1];
      const keys = reordered(w, working(site, x), x.dtype);
      if (!isFloat(x.dtype)) return narrowed(order(keys));
      // `TopK` is stable, so a second one puts the NaNs at the end.
      const isNan = op("IsNaN", keys);
      const first = order(op("Where", isNan, w.scalar(work, 0), keys));
      const second = order(op("GatherElements", w.cast(isNan, "bool", "int32"), first, { axis: -1 }));
      return narrowed(op("GatherElements", first, second, { axis: -1 }));
    }
    default:
      return refuse(`operator for a traced ${routine.name}. Save the model that it came from`);
  }
}

const TRANSLATIONS: { readonly [K in Exclude<PlainKind, "check">]: Translation<K> } = {
  constant: ({ w }, { data }) => w.constant(data),
  sizes: ({ w }, { dtype, shape, values }) => arithmetic.cast(w, w.reshape(w.shape(values), shape), "int64", dtype),
  iota: ({ w }, { dtype, length }) => arithmetic.cast(w, w.range(length), "int64", dtype),
  extent({ w, inputs: [x], nameOf }): string {
    const [zero, one] = [0, 1].map((value) => w.scalar("int64", value));
    return w.cast(w.op("Range", zero, w.cast(nameOf(x), x.dtype, "int64"), one), "int64", "int32");
  },

  unary: inWorkingType(({ w, output }, { fn }, [x]) => arithmetic.unary(w, fn, x, output.dtype)),
  binary: inWorkingType(({ w, output }, { fn }, [a, b]) => arithmetic.binary(w, fn, a, b, output.dtype)),
  compare: (site, { fn }) =>
    arithmetic.compare(site.w, fn, working(site, site.inputs[0]), working(site, site.inputs[1]), site.inputs[0].dtype),
  select(site): string {
    const {
      w,
      inputs: [mask, a, b],
      output: { dtype },
    } = site;
    return w.cast(w.op("Where", site.nameOf(mask), working(site, a), working(site, b)), workingType(dtype), dtype);
  },
  cast: ({ w, inputs: [x], nameOf }, { dtype }) => arithmetic.cast(w, nameOf(x), x.dtype, dtype),
  bitcast({ w, inputs: [x], nameOf }, { dtype }): string {
    // There and back is how a gradient is stopped.
    const original = producer(x, "bitcast")?.inputs[0];
    if (original?.dtype === dtype) return nameOf(original);
    return isFloat(dtype) || isFloat(x.dtype)
      ? w.op("BitCast", nameOf(x), { to: elementTypeCode(dtype) })
      : w.cast(nameOf(x), x.dtype, dtype);
  },
  cube: inWorkingType(({ w, output }, { part }, direction) => arithmetic.cube(w, part, direction, output.dtype)),

  reduce: inWorkingType(reduce),
  cumulate: inWorkingType(({ w, output }, { fn, axis }, [x]) =>
    w.op("Slice", runningTotals(w, x, output, fn, axis), w.ints(1), w.ints(2n ** 62n), w.ints(axis)),
  ),
  contract: inWorkingType(contract),

  broadcast: ({ w, inputs: [x], nameOf }, { shape }) => w.op("Expand", nameOf(x), w.shape(shape)),
  reshape: ({ w, inputs: [x], nameOf }, { shape }) => w.reshape(nameOf(x), shape),
  transpose: ({ w, inputs: [x], nameOf }, { axes }) => w.transpose(nameOf(x), axes),
  concat: ({ w, inputs, nameOf }, { axis }) => w.op("Concat", ...inputs.map(nameOf), { axis }),
  slice({ w, inputs: [x], nameOf }, { starts, steps, shape }): string {
    if (shape.length === 0) return nameOf(x);
    // A negative end would count from the end, so a backward slice is taken forward, and flipped.
    const firsts = starts.map((start, i) =>
      sz.max(steps[i] < 0 ? sz.add(start, sz.mul(sz.sub(shape[i], 1), steps[i])) : start, 0),
    );
    const ends = firsts.map((first, i) => sz.add(first, sz.mul(shape[i], Math.abs(steps[i]))));
    const forward = w.op(
      "Slice",
      nameOf(x),
      w.shape(firsts),
      w.shape(ends),
      w.ints(...shape.keys()),
      w.ints(...steps.map((step) => Math.abs(step) || 1)),
    );
    return flipped(
      w,
      forward,
      [...steps.keys()].filter((axis) => steps[axis] < 0),
    );
  },
  window({ w, inputs: [x], nameOf }, { axis, count, taps, stride, dilation }): string {
    const [starts, offsets] = [
      [count, stride],
      [taps, dilation],
    ].map(([length, step]) => w.op("Mul", w.range(length), w.size(step)));
    const windows = w.op("Gather", nameOf(x), w.op("Add", w.reshape(starts, [count, 1]), offsets), { axis });
    return w.transpose(windows, [...[...Array(x.shape.length + 1).keys()].toSpliced(axis + 1, 1), axis + 1]);
  },
  pad: inWorkingType(({ w, output }, { before, after, value }, [x]) =>
    before.length === 0
      ? x
      : w.op("Pad", x, w.shape([...before, ...after]), w.scalar(workingType(output.dtype), value)),
  ),

  gather(site, { axis }): string {
    const {
      w,
      inputs: [x, indices],
      nameOf,
    } = site;
    const slices = slicesOf(site, indices, axis);
    return w.op(
      slices ? "Gather" : "GatherElements",
      nameOf(x),
      slices ?? w.cast(nameOf(indices), indices.dtype, "int64"),
      { axis },
    );
  },
  scatter(site, { axis, fn }): string {
    const {
      w,
      inputs: [x, indices, updates],
      nameOf,
    } = site;
    const dtype: DType = fn === "max" || fn === "min" ? x.dtype : "int64";
    const [base, values] = [x, updates].map((value) => reordered(w, working(site, value), dtype));
    const positions = w.cast(nameOf(indices), indices.dtype, "int64");
    const scattered = (into: string, what: string, reduction: string): string =>
      w.op("ScatterElements", into, positions, what, { axis, reduction });
    let result = scattered(base, values, fn === "replace" ? "none" : fn);
    if (isFloat(dtype)) {
      // A runtime's maximum may pass over a NaN.
      const [own, given] = [base, values].map((each) => w.cast(w.op("IsNaN", each), "bool", "int32"));
      result = w.op(
        "Where",
        w.cast(scattered(own, given, "max"), "int32", "bool"),
        w.scalar(workingType(dtype), Number.NaN),
        result,
      );
    }
    return w.cast(reordered(w, result, dtype), workingType(x.dtype), x.dtype);
  },

  routine,
  procedure: () => refuse("procedures"),
};

export const translatePrimitive = (site: Site, op: Node["op"]): string[] =>
  [(TRANSLATIONS[op.kind as "cast"] as (site: Site, op: unknown) => string | string[])(site, op)].flat();
