/** Writes one element of a graph value as a kernel expression, back to the values that are in memory. */

import type { CheckPurpose } from "../error.ts";
import { invariant, present } from "../error.ts";
import { isFloat, isHalf } from "../graph/dtype.ts";
import { isKind, type Node, producer, uniformValue, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import type { Axis, Expr, Product } from "../kernel/kernel.ts";
import type { Attention } from "./attention.ts";
import { contractIndices, indicesKey, layoutIndices, linearize, ROLES, reduceIndices, Variables } from "./indexing.ts";
import type { PlanBuffer } from "./plan.ts";
import type { Traits } from "./traits.ts";
import { offsetIn, type View } from "./view.ts";

/** What has been settled about the values that a kernel may use. */
export interface Settled {
  readonly traits: ReadonlyMap<Value, Traits>;
  viewOf(value: Value): View | undefined;
  /** For a scalar that the plan keeps as a symbol: a loop's trip number. */
  symbolOf(value: Value): Size | undefined;
  /** For a row of a loop's scanned input: that input, and the row. */
  rowOf(value: Value): readonly [Value, Size] | undefined;
}

export class Inliner {
  readonly variables: Variables = new Variables();
  /** The contraction that the `accumulator` in the expressions stands for. Fusion allows one at most. */
  product: Product | undefined;
  /** The values that were found in memory, and where. */
  readonly loaded: Map<Value, PlanBuffer> = new Map();
  private readonly settled: Settled;
  private readonly memo: Map<Value, Map<string, Expr>> = new Map();

  constructor(settled: Settled) {
    this.settled = settled;
  }

  element(value: Value, indices: readonly Size[]): Expr {
    const known = this.memo.get(value) ?? new Map<string, Expr>();
    this.memo.set(value, known);
    const key = indicesKey(indices);
    const expr = known.get(key) ?? this.build(value, indices);
    known.set(key, expr);
    return expr;
  }

  /** What an attention kernel needs for one element of its result. */
  attend({ scores, weighted }: Attention, indices: readonly Size[]): { keys: Axis; score: Expr; value: Expr } {
    const {
      axes: [keys],
      indices: [ofScore, ofValue],
    } = contractIndices(weighted, indices, this.variables);
    return { keys, score: this.element(scores, ofScore), value: this.element(weighted.inputs[1], ofValue) };
  }

  /** An index from data, checked against `size`, and the variable that then holds it. */
  position(index: Expr, size: Size, { operation, assertion }: CheckPurpose): [Expr<"position">, Size] {
    const variable = this.variables.position(size);
    return [
      { kind: "position", dtype: index.dtype, operands: [index], name: variable.name, size, operation, assertion },
      variable.index,
    ];
  }

  private build(value: Value, indices: readonly Size[]): Expr {
    const { dtype, node } = value;
    const literal = uniformValue(value);
    if (literal !== undefined) return { kind: "constant", dtype, operands: [], value: literal };
    const symbol = this.settled.symbolOf(value);
    if (symbol !== undefined) return { kind: "index", dtype, operands: [], size: symbol };
    if (node === undefined || this.settled.viewOf(value)) {
      const load = this.load(value, indices);
      this.loaded.set(value, load.buffer as PlanBuffer);
      return load;
    }
    if (ROLES[node.op.kind] === "layout") return this.element(node.inputs[0], layoutIndices(node, indices));

    const operands = (): Expr[] => node.inputs.map((input) => this.element(input, indices));
    const { op } = node;
    switch (op.kind) {
      // A loop's first result is its trip numbers.
      case "loop":
      case "iota":
      case "extent":
        return { kind: "index", dtype, operands: [], size: indices[0] };
      case "sizes":
        return chooseSize(op.values, linearize(indices, op.shape), value);
      case "binary":
        return this.fusedMultiplyAdd(node, indices) ?? { kind: "binary", fn: op.fn, dtype, operands: operands() };
      case "unary":
      case "compare":
      case "cube":
        return { ...op, dtype, operands: operands() };
      case "select":
      case "cast":
      case "bitcast":
        return { kind: op.kind, dtype, operands: operands() };
      case "gather": {
        const [source, chosen] = node.inputs;
        const [position, index] = this.position(this.element(chosen, indices), source.shape[op.axis], op);
        return { kind: "lookup", dtype, operands: [position, this.element(source, indices.with(op.axis, index))] };
      }
      case "reduce": {
        const inner = reduceIndices(node as Node<"reduce">, indices, this.variables);
        const body = this.element(node.inputs[0], inner.indices);
        return inner.axes.length === 0
          ? body
          : { kind: "reduce", fn: op.fn, axes: inner.axes, dtype, operands: [body] };
      }
      case "contract": {
        invariant(this.product === undefined, "two contractions in one kernel");
        const inner = contractIndices(node as Node<"contract">, indices, this.variables);
        this.product = {
          axes: inner.axes,
          operands: node.inputs.map((input, side) => this.element(input, inner.indices[side])),
          mayQuantize: op.mayQuantize,
          mayRound: op.mayRound,
        };
        return { kind: "accumulator", dtype, operands: [] };
      }
      default:
        invariant(false, `a ${op.kind} is not in memory`);
    }
  }

  private load(value: Value, indices: readonly Size[]): Expr<"load"> {
    const view = this.settled.viewOf(value);
    if (view)
      return { kind: "load", dtype: value.dtype, operands: [], buffer: view.buffer, offset: offsetIn(view, indices) };
    const row = this.settled.rowOf(value);
    if (row) return this.load(row[0], [row[1], ...indices]);
    const node = present(value.node, "place for an input");
    invariant(ROLES[node.op.kind] === "layout", `a ${node.op.kind} is not in memory`);
    return this.load(node.inputs[0], layoutIndices(node, indices));
  }

  /**
   * Only a product with no other use is contracted. If `x·s` were rounded for its maximum but not in `x·s - max`, a
   * softmax of large values would overflow.
   */
  private fusedMultiplyAdd(node: Node, indices: readonly Size[]): Expr | undefined {
    const { dtype } = node.outputs[0];
    if (!isKind(node, "binary") || node.op.fn !== "add" || isHalf(dtype) || !isFloat(dtype)) return undefined;
    const isPrivateProduct = (x: Value): boolean =>
      producer(x, "binary")?.op.fn === "mul" && this.settled.traits.get(x)?.uses === 1 && !this.settled.viewOf(x);
    const side = node.inputs.findIndex(isPrivateProduct);
    if (side < 0) return undefined;
    const terms = [...(node.inputs[side].node as Node).inputs, node.inputs[1 - side]];
    return { kind: "fma", dtype, operands: terms.map((term) => this.element(term, indices)) };
  }
}

/** `values[at]`, as a chain of selects. */
function chooseSize(values: readonly Size[], at: Size, { dtype }: Value): Expr {
  const index = (size: Size, type = dtype): Expr => ({ kind: "index", dtype: type, operands: [], size });
  if (typeof at === "number") return index(values[at] ?? 0);
  return values.reduce<Expr>((otherwise, size, i) => {
    const here: Expr = {
      kind: "compare",
      fn: "equal",
      dtype: "bool",
      operands: [index(at, "int32"), index(i, "int32")],
    };
    return { kind: "select", dtype, operands: [here, index(size), otherwise] };
  }, index(0));
}
