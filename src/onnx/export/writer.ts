/** Adds ONNX nodes to one graph, or to a region within others. A value is known by its name, and a size is an int64 vector of one. */

import { present } from "../../error.ts";
import type { Constant } from "../../graph/constant.ts";
import { fromElements, type Scalar } from "../../graph/data.ts";
import type { DType } from "../../graph/dtype.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { Attribute, SourceNode } from "../../graph/source.ts";
import { elementTypeCode } from "../element-types.ts";

/** A number is written as an integer. */
export type Attributes = Readonly<Record<string, Attribute>>;

/** What all the graphs of a model share. */
export interface Shared {
  readonly taken: Set<string>;
  readonly constants: Map<string, Constant>;
  readonly literals: Map<unknown, string>;
}

export class Writer {
  readonly nodes: Omit<SourceNode, "version">[] = [];
  readonly shared: Shared;
  private readonly outer: Writer | undefined;
  /** For each size that is known here, how to get its value. */
  private readonly sizes: Map<string, () => string> = new Map();

  constructor(shared: Shared, outer?: Writer) {
    this.shared = shared;
    this.outer = outer;
  }

  fresh(stem = "v"): string {
    const { taken } = this.shared;
    let name = `${stem}${taken.size}`;
    while (taken.has(name)) name += "_";
    taken.add(name);
    return name;
  }

  add(operator: string, inputs: readonly string[], outputs: readonly string[], given: Attributes = {}): void {
    const whole = (item: Attribute): Attribute =>
      typeof item === "number" ? BigInt(item) : Array.isArray(item) ? item.map(whole) : item;
    const attributes = new Map(Object.entries(given).map(([name, value]) => [name, whole(value)]));
    this.nodes.push({ domain: "", operator, label: "", inputs, outputs, attributes });
  }

  many(count: number, operator: string, inputs: readonly string[], attributes?: Attributes): string[] {
    const outputs = Array.from({ length: count }, () => this.fresh());
    this.add(operator, inputs, outputs, attributes);
    return outputs;
  }

  /** A node with one result. Its attributes, if any, come last. */
  readonly op = (operator: string, ...args: (string | Attributes)[]): string =>
    this.many(
      1,
      operator,
      args.filter((arg) => typeof arg === "string"),
      args.find((arg) => typeof arg !== "string"),
    )[0];

  /** Equal keys give one initialiser. */
  constant(data: Constant, key: unknown = data): string {
    const { constants, literals } = this.shared;
    if (!literals.has(key)) {
      literals.set(key, this.fresh("c"));
      constants.set(literals.get(key) as string, data);
    }
    return literals.get(key) as string;
  }

  readonly scalar = (dtype: DType, value: Scalar): string =>
    this.constant(fromElements(dtype, [], [value]), `${dtype} ${Object.is(value, -0) ? "-0" : value}`);

  readonly ints = (...values: Scalar[]): string =>
    this.constant(fromElements("int64", [values.length], values), `[${values}]`);

  readonly cast = (x: string, from: DType, to: DType): string =>
    from === to ? x : this.op("Cast", x, { to: elementTypeCode(to) });

  /** Notes that an axis of a value gives each symbol that is its whole size. */
  declare(name: string, shape: readonly Size[]): void {
    for (const [axis, size] of shape.entries()) {
      const symbol = sz.nameOf(size);
      if (symbol !== undefined && !this.find(symbol))
        this.define(symbol, () => this.op("Shape", name, { start: axis, end: axis + 1 }));
    }
  }

  /** `make` is called once at most. If a region asks, the node still comes before that region's own. */
  define(key: string, make: () => string): void {
    let name: string | undefined;
    this.sizes.set(key, () => {
      name ??= make();
      return name;
    });
  }

  readonly size = (size: Size): string => {
    if (typeof size === "number") return this.ints(size);
    if (!this.find(size.key)) this.define(size.key, () => this.compute(size));
    return (this.find(size.key) as () => string)();
  };

  readonly scalarSize = (size: Size): string =>
    typeof size === "number" ? this.scalar("int64", size) : this.op("Squeeze", this.size(size));

  readonly shape = (sizes: readonly Size[]): string =>
    sizes.every((size) => typeof size === "number")
      ? this.ints(...sizes)
      : this.op("Concat", ...sizes.map(this.size), { axis: 0 });

  readonly reshape = (x: string, shape: readonly Size[]): string =>
    this.op("Reshape", x, this.shape(shape), { allowzero: 1 });

  readonly range = (length: Size): string =>
    this.op("Range", this.scalar("int64", 0), this.scalarSize(length), this.scalar("int64", 1));

  readonly transpose = (x: string, perm: readonly number[]): string =>
    perm.every((axis, i) => axis === i) ? x : this.op("Transpose", x, { perm });

  private find(key: string): (() => string) | undefined {
    return this.sizes.get(key) ?? this.outer?.find(key);
  }

  private compute(size: sz.Polynomial): string {
    const { op } = this;
    const atom = (item: sz.Atom): string => {
      if (item.kind === "variable")
        return present(sz.nameOf(size) === item.key ? undefined : this.find(item.key), `size ${item.key}`)();
      const [a, b] = [this.size(item.left), this.size(item.right)];
      if (item.kind !== "floorDiv") return op(item.kind === "min" ? "Min" : "Max", a, b);
      // `Div` truncates, and `Mod` has the sign of the divisor. A divisor of 0 gives 0.
      const divisor = op("Max", b, this.ints(1));
      return op("Mul", op("Div", op("Sub", a, op("Mod", a, divisor)), divisor), op("Min", b, this.ints(1)));
    };
    const terms = size.terms.map(({ coefficient, atoms }) =>
      [...(coefficient === 1 && atoms.length > 0 ? [] : [this.ints(coefficient)]), ...atoms.map(atom)].reduce((a, b) =>
        op("Mul", a, b),
      ),
    );
    return terms.reduce((a, b) => op("Add", a, b));
  }
}
