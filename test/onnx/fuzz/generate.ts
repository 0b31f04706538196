/**
 * Random ONNX models whose sizes and ranks come from data. All their numbers are small and whole, so results compare exactly.
 * A step need not suit every rank that reaches it: the peer tells which runs are valid.
 */

import type { TensorData } from "../../../src/graph/data.ts";
import type { Random } from "../../random.ts";
import { type AttributeSpec, type GraphSpec, int64s, type ModelSpec, type NodeSpec, node, tensor } from "../write.ts";

const [FLOAT, INT64] = [1n, 7n];
/** Results are cut down to so many elements before they are multiplied again. */
const MOST = 6;

/** One graph in the making. */
class Draft {
  readonly nodes: NodeSpec[] = [];

  constructor(
    readonly random: Random,
    /** The names of float32 tensors of any rank. */
    readonly pool: string[],
    readonly constants: Record<string, TensorData>,
    readonly counter: { names: number },
    readonly depth = 0,
  ) {}

  name = () => `v${this.counter.names++}`;
  any = () => (this.random.chance(0.6) ? this.pool.at(-1) : this.random.pick(this.pool));
  inner = (...own: string[]) =>
    new Draft(this.random, [...this.pool, ...own], this.constants, this.counter, this.depth + 1);

  op(operator: string, inputs: string[], attributes: Record<string, AttributeSpec> = {}, count = 1, taken = 0): string {
    const outputs = Array.from({ length: count }, this.name);
    this.nodes.push(node(operator, inputs, outputs, attributes));
    return outputs[taken];
  }

  constant(data: TensorData): string {
    const name = this.name();
    this.constants[name] = data;
    return name;
  }

  ints = (...values: number[]) => this.constant(int64s(...values));
  flat = (x = this.any()) =>
    this.op("Reshape", [x, this.op("Unsqueeze", [this.op("Size", [x]), this.ints(0)])], { allowzero: 1n });
  few = () => this.op("Slice", [this.flat(), this.ints(0), this.ints(MOST)]);
  above = (x: string) => this.op("Greater", [x, this.constant(tensor("float32", [], [this.random.integer(-1, 2)]))]);
  scalar = (x: string) => this.op("Squeeze", [x, this.ints(0)]);

  /** A list of one integer from `least` to 3 more. */
  count(least = 0): string {
    const total = this.op("ReduceSum", [this.op("Cast", [this.above(this.flat())], { to: INT64 })]);
    return this.op("Add", [this.op("Mod", [total, this.ints(4)]), this.ints(least)]);
  }

  grow(steps: number): string {
    for (let i = 0; i < steps; i++)
      this.pool.push(this.random.pick(this.depth < 2 && this.random.chance(0.15) ? REGIONS : STEPS)(this));
    return this.op("Identity", [this.pool.at(-1)]);
  }

  graph(inputs: GraphSpec["inputs"], outputs: [string, string][]): GraphSpec {
    return { inputs, outputs: Object.fromEntries(outputs.map(([name, type]) => [name, [type]])), nodes: this.nodes };
  }

  either(type: string, side: (inner: Draft) => string): string {
    const [then_branch, else_branch] = [this.inner(), this.inner()].map((inner) =>
      inner.graph([], [[side(inner), type]]),
    );
    return this.op("If", [this.op("Equal", [this.count(), this.ints(this.random.integer(0, 2))])], {
      then_branch,
      else_branch,
    });
  }

  /** `trip` is given the trip's number as a list, and gives the next state and perhaps a tensor to emit. */
  loop(start: string, type: string, trip: (inner: Draft, state: string, number: string) => string[]): string {
    const [number, go, state] = [this.name(), this.name(), this.name()];
    const inner = this.inner(...(type === "float32" ? [state] : []));
    const results = trip(inner, state, inner.op("Unsqueeze", [number, this.ints(0)]));
    const outputs = results.map((name, i): [string, string] => [name, i === 0 ? type : "float32"]);
    const body = inner.graph({ [number]: ["int64", []], [go]: ["bool", []], [state]: [type] }, [
      [inner.op("Identity", [go]), "bool"],
      ...outputs,
    ]);
    // With no trips, ONNX leaves the shape of what is emitted open.
    return this.op(
      "Loop",
      [this.scalar(this.count(results.length - 1)), "", start],
      { body },
      results.length,
      results.length - 1,
    );
  }
}

type Step = (d: Draft) => string;

const STEPS: Step[] = [
  (d) => [d.flat()].map((x) => d.op("Compress", [x, d.above(x)], { axis: 0n }))[0],
  (d) => d.op("Cast", [d.op("NonZero", [d.above(d.op("Unsqueeze", [d.any(), d.ints(0)]))])], { to: FLOAT }),
  (d) => d.op("Cast", [d.op("Squeeze", [d.op("NonZero", [d.above(d.flat())])])], { to: FLOAT }),
  (d) => d.op("Unique", [d.flat()]),
  (d) => d.op("Squeeze", [d.any()]),
  (d) => d.op("Transpose", [d.any()]),
  (d) => d.op("Unsqueeze", [d.any(), d.ints(d.random.pick([0, -1]))]),
  (d) => d.op(d.random.pick(["Add", "Sub", "Max"]), [d.any(), d.random.pick(d.pool)]),
  (d) => d.op("Sub", [d.op("Unsqueeze", [d.few(), d.ints(1)]), d.few()]),
  (d) => [d.any()].map((x) => d.op("Where", [d.above(x), x, d.op("Slice", [d.flat(), d.ints(0), d.count()])]))[0],
  // The peer ignores a negative axis of an empty tensor.
  (d) =>
    d.op("ReduceSum", [d.op("Unsqueeze", [d.any(), d.ints(-1)]), d.ints(0)], {
      keepdims: BigInt(d.random.integer(0, 1)),
    }),
  (d) =>
    d.op("Slice", [
      d.op("Unsqueeze", [d.any(), d.ints(0)]),
      d.count(-2),
      d.count(d.random.pick([-3, 0, 3])),
      d.ints(-1),
      d.ints(d.random.pick([1, 1, 2, -1])),
    ]),
  (d) => d.op("Slice", [d.flat(), d.ints(0), d.op("Shape", [d.flat()]), d.ints(0), d.count(1)]),
  (d) => d.op("Tile", [d.few(), d.count()]),
  (d) => d.op("Expand", [d.few(), d.op("Concat", [d.count(), d.ints(1)], { axis: 0n })]),
  (d) => d.op("Expand", [d.op("ReduceSum", [d.flat()]), d.op("Shape", [d.any()])]),
  (d) => d.op("Pad", [d.op("Pad", [d.flat(), d.ints(1, 1)]), d.op("Concat", [d.count(-1), d.count()], { axis: 0n })]),
  (d) => d.op("Cast", [d.op("Range", [d.count(-1), d.count(1), d.ints(1)].map(d.scalar))], { to: FLOAT }),
  (d) => [d.flat()].map((x) => d.op("TopK", [x, d.op("Min", [d.count(), d.op("Shape", [x])])], {}, 2))[0],
  (d) => {
    const x = d.flat();
    const first = d.op("Min", [d.count(), d.op("Shape", [x])]);
    return d.op(
      "Split",
      [x, d.op("Concat", [first, d.op("Sub", [d.op("Shape", [x]), first])], { axis: 0n })],
      {},
      2,
      d.random.integer(0, 1),
    );
  },
  (d) => d.op("Concat", [d.flat(), d.few()], { axis: 0n }),
  (d) =>
    d.op("Reshape", [
      d.any(),
      d.op("Concat", [d.random.chance(0.5) ? d.count(-1) : d.op("Shape", [d.few()]), d.ints(-1)], { axis: 0n }),
    ]),
  (d) => d.op("Cast", [d.op("Shape", [d.any()])], { to: FLOAT }),
  (d) =>
    d.op("ConstantOfShape", [d.op("Slice", [d.ints(2, 1, 3), d.ints(0), d.count()])], {
      value: tensor("float32", [1], [2]),
    }),
];

const LIST = "sequence of float32";

const REGIONS: Step[] = [
  (d) => d.either("float32", (inner) => inner.grow(d.random.integer(0, 2))),
  (d) => d.loop(d.any(), "float32", (inner) => [inner.grow(d.random.integer(1, 2))]),
  (d) =>
    d.loop(d.any(), "float32", (inner, state, i) => [
      inner.op("Identity", [state]),
      inner.op("ReduceSum", [inner.op("Slice", [inner.flat(), i, inner.op("Add", [i, inner.ints(1)])])]),
    ]),
  (d) => {
    const list = d.loop(d.op("SequenceConstruct", [d.flat()]), LIST, (inner, state) => {
      const insert = (side: Draft) =>
        side.op("SequenceInsert", [
          state,
          side.flat(side.grow(1)),
          ...(d.random.chance(0.3) ? [side.scalar(side.ints(0))] : []),
        ]);
      return [
        d.random.chance(0.5)
          ? insert(inner)
          : inner.either(LIST, (side) => (d.random.chance(0.5) ? insert(side) : side.op("Identity", [state]))),
      ];
    });
    return d.op("ConcatFromSequence", [list], { axis: 0n });
  },
  (d) =>
    d.op("SequenceAt", [d.op("SequenceConstruct", [d.any(), d.any(), d.random.pick(d.pool)]), d.scalar(d.count(-1))]),
  (d) => d.op("SequenceAt", [d.op("SplitToSequence", [d.flat(), d.scalar(d.count(1))]), d.scalar(d.ints(-1))]),
];

export function generate(random: Random): ModelSpec {
  const draft = new Draft(random, ["x", "y"], {}, { names: 0 });
  const result = draft.grow(random.integer(2, 5));
  const inputs = { x: ["float32", [null, null]], y: ["float32", [null]] } as const;
  return { ...draft.graph(inputs, [[result, "float32"]]), constants: draft.constants };
}

/** Inputs of which no elements, one and many are above the thresholds. */
export function feedsOf(random: Random): Record<string, TensorData>[] {
  const shapes = { x: [random.integer(1, 3), random.integer(2, 3)], y: [random.integer(2, 4)] };
  const fills = [() => random.integer(-2, 3), () => -2, (i: number) => (i === 1 ? 3 : -2), () => random.integer(-2, 3)];
  return fills.map((fill) => ({ x: tensor("float32", shapes.x, fill), y: tensor("float32", shapes.y, fill) }));
}
