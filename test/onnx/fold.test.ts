import { describe, expect, test } from "vitest";
import { expectClose, expectLikePeer, type Feeds, load, noise, runOnPeer, taking } from "./run.ts";
import { int64s, type ModelSpec, type NodeSpec, node, tensor } from "./write.ts";

const CONSTANTS = {
  zero: tensor("int64", [], [0]),
  one: tensor("int64", [], [1]),
  half: tensor("float32", [], [0.5]),
  three: tensor("float32", [], [3]),
  first: int64s(0),
  second: int64s(1),
  last: int64s(-1),
  two: int64s(2),
  end: int64s(2n ** 63n - 1n),
};

/** Has `size` and the list `sizes` of one element, both the length of the second axis of `x`. */
const withSize = (...nodes: NodeSpec[]): ModelSpec => ({
  outputs: ["y"],
  constants: { ...CONSTANTS, table: noise([64, 2]) },
  nodes: [
    node("Shape", ["x"], "shape"),
    node("Gather", ["shape", "one"], "size"),
    node("Unsqueeze", ["size", "first"], "sizes"),
    ...nodes,
  ],
});

async function compilationsFor(model: ModelSpec, calls: Feeds[]): Promise<number> {
  const { run, compiled } = load(taking(calls[0], model));
  for (const feeds of calls) expectClose(run(feeds), await runOnPeer(model, feeds));
  return compiled.compilations;
}

const prefix = (length: string): NodeSpec[] => [node("Slice", ["x", "first", length, "second"], "y")];

describe("one compilation serves every size", () => {
  test.each<[string, ...NodeSpec[]]>([
    [
      "shapes that are spelt alike but for one operand or attribute",
      node("Gather", ["shape", "one"], "again"),
      node("Gather", ["shape", "zero"], "other"),
      node("Unsqueeze", ["again", "first"], "same"),
      node("Unsqueeze", ["other", "first"], "others"),
      node("Concat", ["same", "others"], "swapped", { axis: 0n }),
      node("Unsqueeze", ["swapped", "first"], "row"),
      node("Concat", ["row", "row"], "tall", { axis: 0n }),
      node("Concat", ["row", "row"], "wide", { axis: 1n }),
      node("Reshape", ["tall", "last"], "flat"),
      node("Add", ["flat", "wide"], "y"),
    ],
    [
      "a reshape with 0 and -1",
      node("Concat", ["first", "last", "sizes"], "s", { axis: 0n }),
      node("Reshape", ["x", "s"], "y"),
    ],
    ["a slice of a table", node("Slice", ["table", "first", "sizes"], "y")],
    ["a slice to the end", node("Slice", ["x", "second", "end", "second"], "y")],
    ["a slice by a negated size", node("Neg", ["sizes"], "s"), node("Slice", ["table", "s", "end"], "y")],
    ["a range", node("Range", ["one", "size", "one"], "y")],
    ["integer division", node("Div", ["sizes", "two"], "s"), ...prefix("s")],
    [
      "a remainder",
      node("Mod", ["sizes", "two"], "r"),
      node("Sub", ["sizes", "r"], "s"),
      node("ConstantOfShape", ["s"], "y"),
    ],
    ["a product of sizes", node("ReduceProd", ["shape"], "s"), node("Reshape", ["x", "s"], "y")],
    ["a pad", node("Concat", ["first", "sizes", "second", "last"], "p", { axis: 0n }), node("Pad", ["x", "p"], "y")],
    [
      "PyTorch's expand",
      node("Concat", ["sizes", "last", "last"], "s", { axis: 0n }),
      node("Equal", ["s", "last"], "free"),
      node("Where", ["free", "one", "s"], "t"),
      node("Expand", ["x", "t"], "y"),
    ],
    ...(["Mul half Floor", "Div three Ceil"] as const).map((steps): [string, ...NodeSpec[]] => {
      const [scale, factor, round] = steps.split(" ");
      const [cast, back] = [node("Cast", ["sizes"], "f", { to: 1n }), node("Cast", ["r"], "s", { to: 7n })];
      return [`floats: ${steps}`, cast, node(scale, ["f", factor], "q"), node(round, ["q"], "r"), back, ...prefix("s")];
    }),
    [
      "a size that no polynomial gives",
      node("Cast", ["sizes"], "f", { to: 1n }),
      node("Sqrt", ["f"], "r"),
      node("Cast", ["r"], "s", { to: 7n }),
      ...prefix("s"),
    ],
  ])("%s", async (_, ...nodes) => {
    const calls = [5, 6, 17, 40].map((length) => ({ x: noise([2, length]) }));
    expect(await compilationsFor(withSize(...nodes), calls)).toBe(1);
  });

  test("an integer input that is used as a size", async () => {
    const calls = [2, 3, 7].map((length) => ({ x: noise([2, 9]), s: int64s(length) }));
    expect(await compilationsFor(withSize(...prefix("s")), calls)).toBe(1);
  });

  test("a size that is the sum of a mask", async () => {
    const calls = [3, 4, 8].map((length) => ({ x: noise([2, 9]), mask: tensor("int64", [length], (i) => i % 2) }));
    expect(await compilationsFor(withSize(node("ReduceSum", ["mask"], "s"), ...prefix("s")), calls)).toBe(1);
  });

  test("a resize by a scale that no power of two divides", async () => {
    const model = {
      ...withSize(node("Resize", ["x", "", "scales"], "y", { mode: "linear" })),
      constants: { scales: tensor("float32", [2], [1, 0.7]) },
    };
    expect(
      await compilationsFor(
        { ...model, nodes: model.nodes.slice(3) },
        [10, 11, 30].map((length) => ({ x: noise([2, length]) })),
      ),
    ).toBe(1);
  });
});

describe("a decision is guarded", () => {
  const branches = {
    then_branch: { outputs: ["a"], nodes: [node("Flatten", ["x"], "a", { axis: 0n })] },
    else_branch: { outputs: ["b"], nodes: [node("Unsqueeze", ["x", "first"], "b")] },
  };

  test("branches of different ranks, chosen by a size", () => {
    const { run, compiled } = load(
      taking({ x: noise([2, 2]) }, withSize(node("Equal", ["sizes", "two"], "c"), node("If", ["c"], "y", branches))),
    );
    expect([2, 3, 4, 2].map((length) => run({ x: noise([2, length]) })[0].shape)).toEqual([
      [1, 4],
      [1, 2, 3],
      [1, 2, 4],
      [1, 4],
    ]);
    expect(compiled.compilations).toBe(2);
  });

  test("branches chosen by an input, which is not pinned", () => {
    const feeds = (rate: number) => ({ x: noise([2, 2]), rate: int64s(rate) });
    const { run, compiled } = load(
      taking(feeds(2), withSize(node("Equal", ["rate", "two"], "c"), node("If", ["c"], "y", branches))),
    );
    expect([2, 8000, 16000].map((rate) => run(feeds(rate))[0].shape.length)).toEqual([2, 3, 3]);
    expect(compiled.compilations).toBe(2);
  });

  test("a slice that is clamped for some sizes", async () => {
    const calls = [5, 64, 65, 90, 6].map((length) => ({ x: noise([2, length]) }));
    expect(await compilationsFor(withSize(node("Slice", ["table", "first", "sizes"], "y")), calls)).toBe(2);
  });

  test("a size that wraps in a narrow integer", async () => {
    const model = withSize(
      node("Cast", ["sizes"], "n", { to: 2n }),
      node("Cast", ["n"], "s", { to: 7n }),
      ...prefix("s"),
    );
    expect(
      await compilationsFor(
        model,
        [200, 300, 301].map((length) => ({ x: noise([2, length]) })),
      ),
    ).toBe(2);
  });
});

describe("bounds that depend on data", () => {
  const fromData = (...names: string[]) => names.map((name) => node("Cast", [`${name}s`], name, { to: 7n }));
  const floats = (...elements: number[]) => tensor("float32", [elements.length], elements);

  test.each([
    [1, 4, 1],
    [-3, 1e10, 2],
    [4, 2, 1],
    [-1, -1e10, -2],
    [-20, -30, -1],
  ])("slice %d:%d:%d", (start, stop, step) =>
    expectLikePeer(
      {
        outputs: ["y"],
        constants: { axis: int64s(1), step: int64s(step) },
        nodes: [...fromData("start", "stop"), node("Slice", ["x", "start", "stop", "axis", "step"], "y")],
      },
      { x: noise([2, 7]), starts: floats(start), stops: floats(stop) },
    ),
  );

  test("pads of either sign", () =>
    expectLikePeer(
      { outputs: ["y"], nodes: [...fromData("pad"), node("Pad", ["x", "pad"], "y")] },
      { x: noise([3, 4]), pads: floats(1, -1, -2, 2) },
    ));

  test.each([
    [3, -1],
    [0, 2],
    [-1, 0],
  ])("a reshape to [%d, %d]", (...sizes) =>
    expectLikePeer(
      { outputs: ["y"], nodes: [...fromData("size"), node("Reshape", ["x", "size"], "y")] },
      { x: noise([3, 2]), sizes: floats(...sizes) },
    ),
  );
});
