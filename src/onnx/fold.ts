/**
 * Partial evaluation of small tensors. ONNX computes shapes, axes and flags with ordinary operators. Those are emitted
 * like any others, and when an operator needs such a tensor's contents, this walks back through what produced it.
 */

import { evaluateOp } from "../backends/reference/evaluate.ts";
import { present, Unforeseen } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { atLeast } from "../graph/condition.ts";
import { isSealed } from "../graph/constant.ts";
import { countOf, elementsOf, fromElements, type Scalar, scalarData, type TensorData } from "../graph/data.ts";
import { type DType, isBigInt, isInteger } from "../graph/dtype.ts";
import { formatType, isKind, type Node, type Value } from "../graph/graph.ts";
import { isPlain, mapSizes, type Op, type PlainKind, sizesOf } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { applyToSizes, type Elementwise, type Ratio, ratioOf, whole } from "./size-arithmetic.ts";

/** An element that only the run will tell, or one of an input that has not been asked for yet. */
interface Opaque {
  readonly value: Value;
  readonly position: number;
}

type Element = Scalar | Ratio | Opaque;

/** Larger tensors are data and not shapes, and are left to generated code. */
const MAX_FOLDED_ELEMENTS = 1024;

const NO_BINDINGS: sz.Bindings = new Map();

const isScalar = (element: Element): element is Scalar => typeof element !== "object";
const isOpaque = (element: Element): element is Opaque => !isScalar(element) && "value" in element;
const range = (count: number, from = 0): number[] => Array.from({ length: count }, (_, i) => from + i);

export class Folder {
  private readonly g: Builder;
  /** Undefined for a value that is too large, or whose shape is symbolic. */
  private readonly folded: Map<Value, readonly Element[] | undefined> = new Map();
  /**
   * The values of the symbols in the lengths of shape tensors and lists of axes. Those lengths decide ranks, so guards
   * have fixed them.
   */
  private readonly lengths: Map<string, number> = new Map();
  private readonly assumed: Map<Value, Size> = new Map();

  /** The random keys. They differ in every run, so folding them would compile each run again. */
  private readonly runKeys: Value | undefined;

  constructor(g: Builder, runKeys?: Value) {
    this.g = g;
    this.runKeys = runKeys;
  }

  /** The elements of an integer tensor as sizes, with undefined for each that depends on data. */
  known(value: Value): (Size | undefined)[] {
    return this.elements(value).map((element) => sizeOf(this.resolve(element)));
  }

  /** The same, but an element that depends on data becomes a symbol that the run binds, and 0 if it is negative. */
  sizes(value: Value): Size[] {
    return this.elements(value).map((element, position) => {
      const resolved = this.resolve(element);
      // The symbol is made from the tensor where the element first appeared, so every route to it gives the same symbol.
      return sizeOf(resolved) ?? this.g.extent(this.scalarAt(isOpaque(resolved) ? resolved : { value, position }));
    });
  }

  /** The elements of a float tensor: a number for each that is a constant or a whole input, and else a scalar tensor. */
  reals(value: Value): (number | Value)[] {
    return this.elements(value).map((element, position) => {
      if (isScalar(element)) return Number(element);
      const isInput = isOpaque(element) && element.value.node === undefined;
      const whole = isInput ? this.g.facts.wholeElement(element.value, element.position) : undefined;
      return whole ?? this.scalarAt({ value, position });
    });
  }

  /** Whether a tensor is made of sizes, none of them negative. */
  isNonNegative(value: Value): boolean {
    const sizes =
      isKind(value.node, "sizes") || isKind(value.node, "constant") ? this.fold(value)?.map(sizeOf) : undefined;
    return sizes?.every((size) => size !== undefined && this.g.facts.decide(atLeast(size, 0))) ?? false;
  }

  /** Records that an integer scalar, such as a loop's trip number, equals a size. */
  assume(value: Value, size: Size): void {
    this.assumed.set(value, size);
  }

  /** Respells integer arithmetic on shapes as one primitive, so that where it is used as data it costs no kernels. */
  collapse(value: Value): Value {
    const { dtype, node } = value;
    const shape = isInteger(dtype) && node?.inputs.length ? this.shapeOf(value) : undefined;
    const elements = shape && this.fold(value);
    if (shape === undefined || elements === undefined) return value;
    if (elements.every(isScalar)) return this.g.constant(fromElements(dtype, shape, elements));
    const values = elements.flatMap((element) => sizeOf(element) ?? []);
    const exact =
      values.length === elements.length &&
      values.every((size) => typeof size !== "number" || Number.isSafeInteger(size));
    return exact ? this.g.emit({ kind: "sizes", dtype, shape, values }, [])[0] : value;
  }

  /** One element of a small tensor, as a scalar tensor. */
  scalarAt({ value, position }: Opaque): Value {
    const { g } = this;
    return g.reshape(g.slice(g.reshape(value, [sz.product(value.shape)]), [position], [1]), []);
  }

  /** The value of a one-element bool tensor, where sizes and small inputs decide it. */
  truth(value: Value): boolean | undefined {
    const element = this.fold(value)?.[0];
    const resolved = element === undefined ? undefined : this.resolve(element);
    return resolved !== undefined && isScalar(resolved) ? resolved !== 0 : undefined;
  }

  /** The contents of a small tensor that no input bears on. */
  constant(value: Value): TensorData | undefined {
    return this.evaluate(value, false);
  }

  /** The contents of a small tensor, under guards on the sizes and inputs that they follow from. */
  pinned(value: Value): TensorData | undefined {
    return this.evaluate(value, true);
  }

  private evaluate(root: Value, pin: boolean): TensorData | undefined {
    const { facts } = this.g;
    const known = (size: Size): boolean => typeof size === "number" || (pin && facts.hint(size) !== undefined);
    const small = ({ shape }: Value): boolean => (facts.hint(sz.product(shape)) ?? Infinity) <= MAX_FOLDED_ELEMENTS;
    const computable = (value: Value): boolean => {
      const { node } = value;
      if (isKind(node, "constant")) return pin || !isSealed(node.op.data);
      if (!small(value)) return false;
      return node ? isPlain(node.op) && sizesOf(node.op).every(known) : pin && value !== this.runKeys;
    };
    const order = postOrder(root, (value) => (computable(value) ? (value.node?.inputs ?? []) : []));
    if (!order.every(computable)) return undefined;

    const results = new Map<Value, TensorData>();
    for (const value of order) {
      const { node } = value;
      const op = node && mapSizes(node.op, (size) => present(facts.concrete(size), "hint"));
      const operands = node?.inputs.map((input) => present(results.get(input), "operand")) ?? [];
      const data = node
        ? evaluateOp(op as Op<PlainKind>, operands, NO_BINDINGS)[node.outputs.indexOf(value)]
        : facts.inputData(value);
      if (data === undefined) return undefined;
      results.set(value, data);
    }
    return results.get(root);
  }

  private elements(value: Value): readonly Element[] {
    for (const variable of value.shape.flatMap(sz.variablesOf)) {
      const length = this.lengths.has(variable.key) ? undefined : this.g.facts.concrete(sz.ofAtom(variable));
      if (length === undefined) continue;
      this.lengths.set(variable.key, length);
      this.folded.clear();
    }
    const elements = this.fold(value);
    if (elements !== undefined) return elements;
    throw new Unforeseen(
      "unsupported",
      `expected a short list whose length is known while compiling, not ${formatType(value)}`,
    );
  }

  private fold(root: Value): readonly Element[] | undefined {
    const pending = (value: Value): readonly Value[] =>
      this.folded.has(value) || !this.shapeOf(value) ? [] : (value.node?.inputs ?? []);
    for (const value of postOrder(root, pending)) {
      if (this.folded.has(value)) continue;
      const shape = this.shapeOf(value);
      const results = shape && range(countOf(shape)).map((position) => ({ value, position }));
      const computed = shape && value.node && this.compute(value.node, countOf(shape));
      this.folded.set(
        value,
        results?.map((opaque, i) => computed?.[i] ?? opaque),
      );
    }
    return this.folded.get(root);
  }

  private numberOf(size: Size): number | undefined {
    return sz.namesOf(size).every((name) => this.lengths.has(name)) ? sz.evaluate(size, this.lengths) : undefined;
  }

  private shapeOf(value: Value): number[] | undefined {
    if (value === this.runKeys) return undefined;
    const shape = value.shape.flatMap((size) => this.numberOf(size) ?? []);
    return shape.length === value.shape.length && countOf(shape) <= MAX_FOLDED_ELEMENTS ? shape : undefined;
  }

  /** Asks the call for an element of an input: an integer as a symbol, and a flag as it is. */
  private resolve(element: Element): Element {
    if (!isOpaque(element) || element.value.node !== undefined) return element;
    const { value, position } = element;
    const size = this.assumed.get(value) ?? this.g.facts.inputSizes(value)?.[position];
    if (typeof size === "object") return whole(size);
    const data = size !== undefined || value.dtype === "bool" ? this.g.facts.inputData(value) : undefined;
    return data === undefined ? element : elementsOf(data)[position];
  }

  private compute(node: Node, count: number): readonly (Element | undefined)[] | undefined {
    const { inputs } = node;
    if (isKind(node, "constant") && isSealed(node.op.data)) return undefined;
    if (node.op.kind === "sizes") {
      const { dtype } = node.op;
      return node.op.values.map((size) => this.symbolic({ kind: "cast", dtype }, "int64", dtype, [whole(size)]));
    }
    const op = mapSizes(node.op, (size) => this.numberOf(size) ?? size);
    const operands = inputs.map((input) => this.folded.get(input)).filter((elements) => elements !== undefined);
    if (operands.length < inputs.length || sizesOf(op).some((size) => typeof size !== "number")) return undefined;
    const tensor = (i: number, dtype: DType, elements: readonly Scalar[]): TensorData =>
      fromElements(dtype, present(this.shapeOf(inputs[i]), "shape"), elements);
    const run = (primitive: Op, data: readonly TensorData[]): Scalar[] => [
      ...elementsOf(evaluateOp(primitive as Op<PlainKind>, data, NO_BINDINGS)[0]),
    ];
    if (!isPlain(op) || node.outputs.length > 1) return undefined;
    if (operands.every((elements) => elements.every(isScalar))) {
      return run(
        op,
        operands.map((elements, i) => tensor(i, inputs[i].dtype, elements as Scalar[])),
      );
    }

    switch (op.kind) {
      case "unary":
      case "binary":
      case "compare":
      case "cast":
        return range(count).map((i) => {
          const elements = operands.map((operand) => operand[i]);
          return this.apply(op, inputs[0].dtype, node.outputs[0].dtype, elements);
        });
      case "select":
        return operands[0].map((element, i) => {
          const condition = this.resolve(element);
          return isScalar(condition) ? operands[condition ? 1 : 2][i] : undefined;
        });
      case "reduce": {
        const { dtype } = inputs[0];
        const combine = (a: Element | undefined, b: Element): Element | undefined =>
          a === undefined ? undefined : this.apply({ kind: "binary", fn: op.fn }, dtype, dtype, [a, b]);
        return count === 1 ? [operands[0].slice(1).reduce(combine, operands[0][0])] : undefined;
      }
      case "broadcast":
      case "reshape":
      case "transpose":
      case "slice":
      case "concat":
      case "pad":
      case "gather":
      case "scatter": {
        // These primitives only move elements. So the interpreter runs them on the elements' positions in a list, and
        // its result says which element goes where.
        const indexed = op.kind === "gather" || op.kind === "scatter";
        const indices = indexed ? operands[1].map((element) => this.concrete(element)) : [];
        if (indices.includes(undefined) || (op.kind === "scatter" && op.fn !== "replace")) return undefined;
        const pool: Element[] = op.kind === "pad" ? [op.value] : [];
        const data = operands.map((elements, i) => {
          if (indexed && i === 1) return tensor(i, "int64", indices as Scalar[]);
          return tensor(i, "int32", range(elements.length, pool.push(...elements) - elements.length));
        });
        return run(op.kind === "pad" ? { ...op, value: 0 } : op, data).map((position) => pool[Number(position)]);
      }
      default:
        return undefined;
    }
  }

  private concrete(element: Element): number | undefined {
    const size = sizeOf(this.resolve(element));
    return size === undefined ? undefined : this.g.facts.concrete(size);
  }

  private apply(op: Elementwise, from: DType, to: DType, elements: readonly Element[]): Element | undefined {
    if (elements.some((element) => isOpaque(element) && element.value.node !== undefined)) {
      // Widening an integer keeps its value, and so its symbol.
      return op.kind === "cast" && from === "int32" && to === "int64" ? elements[0] : undefined;
    }
    const resolved = elements.map((element) => this.resolve(element));
    if (resolved.every(isScalar)) {
      const operands = resolved.map((scalar) => scalarData(from, scalar));
      return elementsOf(evaluateOp(op, operands, NO_BINDINGS)[0])[0];
    }
    const ratios = resolved.flatMap((x) => (isScalar(x) ? (ratioOf(x) ?? []) : isOpaque(x) ? [] : x));
    return ratios.length === resolved.length ? this.symbolic(op, from, to, ratios) : undefined;
  }

  private symbolic(op: Elementwise, from: DType, to: DType, operands: readonly Ratio[]): Element | undefined {
    const result = applyToSizes(this.g.facts, op, from, operands);
    if (result === undefined || typeof result.numerator !== "number") return result;
    return isBigInt(to)
      ? BigInt(result.numerator)
      : elementsOf(scalarData(to, result.numerator / result.denominator))[0];
  }
}

function sizeOf(element: Element): Size | undefined {
  if (isScalar(element)) return Number(element);
  return isOpaque(element) || element.denominator !== 1 ? undefined : element.numerator;
}

/** The values that `root` needs, operands first. A chain may be longer than the stack is deep. */
function postOrder(root: Value, operands: (value: Value) => readonly Value[]): Value[] {
  const [entered, done] = [new Set<Value>(), new Set<Value>()];
  const stack = [root];
  for (let value = stack.pop(); value !== undefined; value = stack.pop()) {
    if (entered.has(value)) done.add(value);
    else stack.push(value, ...operands(value).filter((operand) => !done.has(operand)));
    entered.add(value);
  }
  return [...done];
}
