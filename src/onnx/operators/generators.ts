/** Operators that make a tensor from attributes or sizes. */

import type { Builder } from "../../graph/builder.ts";
import type { Constant } from "../../graph/constant.ts";
import { countOf, fromElements, zeros } from "../../graph/data.ts";
import { isFloat } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Attribute, isList, isTensor } from "../../graph/source.ts";
import * as ops from "../../ops/index.ts";
import { unpackBits } from "../../ops/quantization.ts";
import { elementTypeName, findFloat8, findPackedType } from "../element-types.ts";
import { widenFloat8 } from "../float8.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";

const sizesTensor = (g: Builder, shape: readonly number[], values: readonly Size[]): Value =>
  g.emit({ kind: "sizes", dtype: "int64", shape, values }, [])[0];

function tensorOf(n: OnnxNode, attribute: Attribute): Constant {
  if (isTensor(attribute)) return attribute;
  const elements = isList(attribute) ? attribute : [attribute];
  const [dtype, type] =
    n.has("value_int") || n.has("value_ints") ? (["int64", "bigint"] as const) : (["float32", "number"] as const);
  if (elements.some((element) => typeof element !== type)) n.fail("its value is no tensor of numbers", "unsupported");
  return fromElements(dtype, isList(attribute) ? [elements.length] : [], elements as number[]);
}

/** A constant that the parser spelt as [element type, shape, packed bytes]. */
function unpackConstant(n: OnnxNode, [code, dims, bytes]: readonly Attribute[]): Value {
  const { g } = n;
  const shape = isList(dims) ? dims.map(Number) : n.missing("value");
  const stored = (): Value => g.constant(tensorOf(n, bytes), n.source.outputs[0]);
  const float = findFloat8(Number(code));
  if (float) {
    const widened = widenFloat8(g, g.reshape(stored(), shape), float);
    n.surroundings.expansion.float8s.set(widened, float);
    return widened;
  }
  const type =
    findPackedType(Number(code)) ?? n.fail(`${elementTypeName(Number(code))} is not supported`, "unsupported");
  const elements = unpackBits(g, stored(), type.bits, type.dtype);
  const value = g.reshape(ops.narrow(g, elements, 0, 0, countOf(shape)), shape);
  n.surroundings.expansion.packedBits.set(value, type.bits);
  return value;
}

const CONSTANT_ATTRIBUTES = ["value", "sparse_value", "value_int", "value_ints", "value_float", "value_floats"];

/** The number of elements of a range: a size where its bounds are sizes, and otherwise computed by the run. */
function rangeLength(n: OnnxNode, [start, limit, delta]: readonly Value[]): Size {
  const { g, folder } = n;
  const [from, to, stride] = [start, limit, delta].map((bound) => folder.known(bound)[0]);
  const step = stride === undefined ? undefined : g.facts.concrete(stride);
  if (step === 0) n.fail("the step is 0", "argument");
  const isWhole = (size: Size | undefined): size is Size => typeof size === "object" || Number.isSafeInteger(size);
  if (isWhole(from) && isWhole(to) && isWhole(step)) {
    const distance = sz.mul(sz.sub(to, from), Math.sign(step));
    return sz.ceilDiv(ops.greaterSize(g, distance, 0), Math.abs(step));
  }
  if (typeof from === "number" && typeof to === "number" && step !== undefined && isFloat(start.dtype)) {
    return Math.max(Math.ceil((to - from) / step), 0);
  }
  if (from === 0 && step === 1 && !isFloat(start.dtype)) return folder.sizes(limit)[0];
  const [first, last, pace] = [start, limit, delta].map((x) => g.cast(x, isFloat(x.dtype) ? "float64" : "int64"));
  if (!isFloat(start.dtype)) return g.extent(g.unary("neg", ops.floorDivide(g, ops.sub(g, first, last), pace)));
  return g.extent(g.cast(g.unary("ceil", ops.div(g, ops.sub(g, last, first), pace)), "int64"));
}

export const GENERATORS: OperatorTable = {
  Constant: (n) => {
    const name = CONSTANT_ATTRIBUTES.find((candidate) => n.has(candidate)) ?? n.missing("value");
    const value = n.attribute(name) ?? null;
    return name === "value" && isList(value)
      ? unpackConstant(n, value)
      : n.g.constant(tensorOf(n, value), n.source.outputs[0]);
  },
  ConstantOfShape: (n) => {
    const value = n.g.constant(tensorOf(n, n.attribute("value") ?? zeros("float32", [])));
    return ops.broadcastTo(n.g, n.g.reshape(value, []), n.sizes(0));
  },
  EyeLike: (n) => {
    const [{ g }, { shape }] = [n, n.input(0, 2)];
    const offsets = g.cast(ops.sub(g, ops.positions(g, shape, 1), ops.positions(g, shape, 0)), "int64");
    return g.cast(ops.equal(g, offsets, n.int("k", 0)), n.dtype("dtype", n.statedType(0)));
  },
  Range: (n) => {
    const { g, folder } = n;
    const bounds = [0, 1, 2].map((position) => n.scalar(position));
    const [start, , delta] = bounds;
    const steps = g.iota(start.dtype, rangeLength(n, bounds));
    const offsets = folder.known(delta)[0] === 1 ? steps : ops.mul(g, steps, delta);
    return folder.known(start)[0] === 0 ? offsets : ops.add(g, offsets, start);
  },
  Shape: (n) => {
    const { shape } = n.input(0);
    const sizes = shape.slice(n.int("start", 0), n.int("end", shape.length));
    return sizesTensor(n.g, [sizes.length], sizes);
  },
  Size: (n) => sizesTensor(n.g, [], [sz.product(n.input(0).shape)]),
};
