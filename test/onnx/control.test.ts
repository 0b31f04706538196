import { describe, expect, test } from "vitest";
import { DEVICES } from "../devices.ts";
import { expectLikePeer, expectOnEveryDevice, load, noise, run, taking, valuesOf } from "./run.ts";
import { type GraphSpec, int64s, type ModelSpec, type NodeSpec, node, type TypeSpec, tensor } from "./write.ts";

const count = (trips: number | bigint) => tensor("int64", [], [trips]);
const CONSTANTS = {
  zero: count(0),
  one: count(1),
  first: int64s(0),
  yes: tensor("bool", [], [1]),
  limit: tensor("float32", [], [50]),
};
const TRIP: Record<string, TypeSpec> = { i: ["int64", []], c: ["bool", []] };

/** A loop body that always goes on, with one float state `s`. */
const body = (outputs: string[], ...nodes: NodeSpec[]): GraphSpec => ({
  inputs: { ...TRIP, s: ["float32"] },
  outputs: ["go", ...outputs],
  nodes: [node("Identity", ["c"], "go"), ...nodes],
});

const model = (outputs: string[], ...nodes: NodeSpec[]): ModelSpec => ({ outputs, constants: CONSTANTS, nodes });

describe("Loop", () => {
  test("runs while a condition on its data holds", () => {
    const doubling = {
      ...body(["t", "sum"]),
      nodes: [
        node("Add", ["s", "s"], "t"),
        node("ReduceSum", ["t"], "sum", { keepdims: 0n }),
        node("Less", ["sum", "limit"], "go"),
      ],
    };
    const feeds = { n: count(2n ** 63n - 1n), x: tensor("float32", [2], [1, 2]) };
    return expectLikePeer(model(["y", "z"], node("Loop", ["n", "yes", "x"], ["y", "z"], { body: doubling })), feeds);
  });

  test("grows its state", () => {
    const growing = body(["t"], node("Neg", ["s"], "m"), node("Concat", ["m", "x"], "t", { axis: 1n }));
    return expectLikePeer(model(["y"], node("Loop", ["n", "yes", "x"], "y", { body: growing })), {
      n: count(3),
      x: noise([2, 3]),
    });
  });

  test("broadcasts a slice by the trip number", () => {
    const slicing = body(
      ["t", "row"],
      node("Unsqueeze", ["i", "first"], "from"),
      node("Add", ["from", "one"], "to"),
      node("Slice", ["x", "from", "to"], "row"),
      node("Mul", ["s", "row"], "t"),
    );
    return expectLikePeer(model(["y", "z"], node("Loop", ["n", "yes", "x"], ["y", "z"], { body: slicing })), {
      n: count(3),
      x: noise([4, 2]),
    });
  });

  test("collects a value whose size each trip computes", () => {
    const counting = body(["t", "places"], node("Neg", ["s"], "t"), node("NonZero", ["t"], "places"));
    const feeds = { n: count(3), x: tensor("float32", [4], [0, 1, 0, 2]) };
    return expectLikePeer(model(["y", "z"], node("Loop", ["n", "yes", "x"], ["y", "z"], { body: counting })), feeds);
  });

  test("nests, with an inner count that is the outer trip", () => {
    const inner = {
      inputs: { j: TRIP.i, d: TRIP.c, u: ["float32"] as const },
      outputs: ["on", "v"],
      nodes: [node("Identity", ["d"], "on"), node("Add", ["u", "x"], "v")],
    };
    const outer = body(["t"], node("Loop", ["i", "yes", "s"], "t", { body: inner }));
    return expectLikePeer(model(["y"], node("Loop", ["n", "yes", "x"], "y", { body: outer })), {
      n: count(4),
      x: noise([3]),
    });
  });

  test("compiles once for every count", () => {
    const feeds = (trips: number) => ({ n: count(trips), x: tensor("float32", [], [1]) });
    const { run, compiled } = load(
      taking(
        feeds(0),
        model(["y"], node("Loop", ["n", "", "x"], "y", { body: body(["t"], node("Add", ["s", "s"], "t")) })),
      ),
    );
    expect([0, 1, 5].flatMap((trips) => valuesOf(run(feeds(trips))[0]))).toEqual([1, 2, 32]);
    expect(compiled.compilations).toBe(1);
  });
});

test.each([
  [0n, 0n, 0n, 1n],
  [1n, 1n, -1n, 0n],
  [-1n, 1n, 1n, 1n],
])(
  "Scan over axis %d, direction %d, into axis %d, direction %d",
  (inputAxis, inputDirection, outputAxis, outputDirection) => {
    const attributes = {
      num_scan_inputs: 1n,
      scan_input_axes: [inputAxis],
      scan_input_directions: [inputDirection],
      scan_output_axes: [outputAxis],
      scan_output_directions: [outputDirection],
      body: {
        inputs: { s: ["float32"], e: ["float32"] } as const,
        outputs: ["t", "u"],
        nodes: [node("Sub", ["e", "s"], "t"), node("Mul", ["t", "h"], "u")],
      },
    };
    return expectLikePeer(model(["y", "z"], node("Scan", ["h", "x"], ["y", "z"], attributes)), {
      h: noise([3]),
      x: noise([3, 3]),
    });
  },
);

describe("If on data", () => {
  const choosing = (whenTrue: NodeSpec, whenFalse: NodeSpec): ModelSpec =>
    model(
      ["y"],
      node("Less", ["t", "limit"], "small"),
      node("If", ["small"], "y", {
        then_branch: { outputs: ["a"], nodes: [whenTrue] },
        else_branch: { outputs: ["b"], nodes: [whenFalse] },
      }),
    );
  const feeds = (t: number) => ({ t: tensor("float32", [], [t]), x: noise([2, 3]) });

  test.each([0, 99])("gives results of different sizes, for %d", (t) =>
    expectLikePeer(choosing(node("Concat", ["x", "x"], "a", { axis: 0n }), node("Transpose", ["x"], "b")), feeds(t)),
  );

  test.each(DEVICES)("fails in a branch only if it is taken, on %s", (device) => {
    const risky = choosing(node("MatMul", ["x", "x"], "a"), node("Identity", ["x"], "b"));
    expect(run(risky, feeds(99), device).map(valuesOf)).toEqual([valuesOf(feeds(99).x)]);
    expect(() => run(risky, feeds(0), device)).toThrow(/MatMul node .*cannot multiply/);
  });
});

describe("sequences", () => {
  test("of a known length", () =>
    expectLikePeer(
      model(
        ["y", "z", "length"],
        node("SequenceConstruct", ["x", "w"], "a"),
        node("SequenceInsert", ["a", "w", "zero"], "b"),
        node("SequenceErase", ["b"], "d"),
        node("ConcatFromSequence", ["d"], "y", { axis: 0n }),
        node("SequenceAt", ["b", "k"], "z"),
        node("SequenceLength", ["b"], "length"),
      ),
      { x: noise([2, 3]), w: noise([4, 3]), k: count(-2) },
    ));

  test.each([
    [{ keepdims: 0n }, [], { axis: 0n, new_axis: 1n }],
    [{}, [], { axis: 0n }],
    [{}, ["pair"], { axis: 1n }],
    [{}, ["pair"], { axis: 0n }],
    [{}, ["sizes"], { axis: -1n, new_axis: 1n }],
  ])("split along an axis of any length, case %#", (splitting, split, joining) =>
    expectLikePeer(
      model(
        ["y", "z"],
        node("SplitToSequence", ["x", ...split], "parts", { axis: 1n, ...splitting }),
        node("ConcatFromSequence", ["parts"], "y", joining),
        node("SequenceAt", ["parts", "one"], "z"),
      ),
      { x: noise([3, 6]), pair: count(2), sizes: int64s(2, 2, 2) },
    ),
  );

  test("grown in a loop by items of any size, as PyTorch exports repeat_interleave", () => {
    const appending = {
      inputs: ["i", "c", "list"],
      outputs: ["c", "longer"],
      nodes: [
        node("SequenceAt", ["items", "i"], "item"),
        node("SequenceAt", ["counts", "i"], "times"),
        node("Expand", ["item", "times"], "copies"),
        node("SequenceInsert", ["list", "copies"], "longer"),
      ],
    };
    const repeating = model(
      ["y"],
      node("SplitToSequence", ["x"], "items"),
      node("SplitToSequence", ["repeats"], "counts"),
      node("SequenceLength", ["items"], "n"),
      node("SequenceEmpty", [], "empty"),
      node("Loop", ["n", "yes", "empty"], "all", { body: appending }),
      node("ConcatFromSequence", ["all"], "y", { axis: 0n }),
    );
    const feeds = { x: tensor("float32", [3], [7, 8, 9]), repeats: int64s(2, 0, 3) };
    expectOnEveryDevice(repeating, feeds, [tensor("float32", [5], [7, 7, 9, 9, 9])]);
  });

  test("mapped", () => {
    const adding = { inputs: ["item", "shift"], outputs: ["sum"], nodes: [node("Add", ["item", "shift"], "sum")] };
    const nodes = [
      node("SequenceConstruct", ["x", "w"], "a"),
      node("SequenceMap", ["a", "w"], "b", { body: adding }),
      node("ConcatFromSequence", ["b"], "y", { axis: 0n }),
    ];
    expectOnEveryDevice(model(["y"], ...nodes), { x: int64s(1, 2), w: int64s(10) }, [int64s(11, 12, 20)]);
  });
});

describe("functions", () => {
  const leaky = {
    operator: "local.Leaky",
    inputs: ["x", "low"],
    outputs: ["y"],
    defaults: { slope: 0.5 },
    nodes: [node("LeakyRelu", ["x"], "t", { alpha: { reference: "slope" } }), node("Clip", ["t", "low"], "y")],
  };
  const outer = {
    operator: "local.Outer",
    inputs: ["a"],
    outputs: ["b"],
    nodes: [node("local.Leaky", ["a"], "b", { slope: { reference: "k" } })],
  };

  test("pass attributes down, with defaults and optional inputs", () => {
    const nodes = [
      node("local.Outer", ["t"], "p", { k: 2 }),
      node("local.Outer", ["t"], "q"),
      node("local.Leaky", ["t", "limit"], "r"),
    ];
    const results = run(
      { ...model(["p", "q", "r"], ...nodes), functions: [leaky, outer] },
      { t: tensor("float32", [], [-4]) },
    );
    expect(results.flatMap(valuesOf)).toEqual([-8, -2, 50]);
  });

  test("may not call themselves", () => {
    const endless = { ...outer, nodes: [node("local.Outer", ["a"], "b")] };
    expect(() => run({ ...model(["y"], node("local.Outer", ["one"], "y")), functions: [endless] }, {})).toThrow(
      /calls itself/,
    );
  });
});

describe("random operators", () => {
  const moments = (values: number[]) => {
    const mean = values.reduce((total, x) => total + x, 0) / values.length;
    return [mean, Math.sqrt(values.reduce((total, x) => total + (x - mean) ** 2, 0) / values.length)];
  };
  const x = tensor("float32", [4000], () => 0.25);

  test.each([
    [node("RandomNormal", [], "y", { shape: [4000n], mean: 1, scale: 0.5 }), 1, 0.5],
    [node("RandomUniformLike", ["x"], "y", { low: 1, high: 2 }), 1.5, Math.sqrt(1 / 12)],
    [node("Bernoulli", ["x"], "y"), 0.25, Math.sqrt(3 / 16)],
    [node("Dropout", ["x", "", "yes"], "y"), 0.25, 0.25],
    [node("Multinomial", ["logits"], "y", { sample_size: 4000n }), 0.75, Math.sqrt(3 / 16)],
  ])("have their distribution's mean and deviation, case %#", (drawing, mean, deviation) => {
    const [y] = run(model(["y"], drawing), { x, logits: tensor("float32", [1, 3], [0, Math.log(3), -Infinity]) });
    expect(moments(valuesOf(y) as number[])).toEqual([expect.closeTo(mean, 1), expect.closeTo(deviation, 1)]);
  });

  test("draw afresh in each node and each trip", () => {
    const drawing = body(
      ["s", "a", "b"],
      ...["a", "b"].map((name) => node("RandomUniform", [], name, { shape: [2n] })),
    );
    const results = run(model(["p", "q"], node("Loop", ["n", "", "limit"], ["y", "p", "q"], { body: drawing })), {
      n: count(3),
    });
    expect(new Set(results.flatMap(valuesOf)).size).toBe(12);
  });
});
