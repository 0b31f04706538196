import { describe, expect, test } from "vitest";
import { bytesIn } from "../../src/image/arena.ts";
import { allSteps, buffersOf } from "../../src/image/plan.ts";
import { elementTypeCode } from "../../src/onnx/element-types.ts";
import { expandOnnx } from "../../src/onnx/expand.ts";
import { DEVICES } from "../devices.ts";
import { graphOf, planOf, TARGETS } from "../schedule/plans.ts";
import { parseOnnx } from "./parse.ts";
import { expectLikePeer, noise, run, taking, valuesOf } from "./run.ts";
import { int64s, type NodeSpec, node, tensor, writeModel } from "./write.ts";

const to = (dtype: string) => ({ to: BigInt(elementTypeCode(dtype)) });
const graph = (inputs: string[], outputs: string[], ...nodes: NodeSpec[]) => ({ inputs, outputs, nodes });
const copy = (from: string, name: string) => node("Identity", [from], name);

/** Ways from `s` to `t` that must not round. */
const PASSAGES = (half: string): Record<string, NodeSpec[]> => ({
  "a layout": [
    node("Concat", ["s", "x"], "both", { axis: 0n }),
    node("Split", ["both"], ["t", "rest"], { num_outputs: 2n }),
  ],
  "a cast to its own type": [node("Cast", ["s"], "u", to(half)), node("CastLike", ["u", "x"], "t")],
  "a function": [node("local.Copy", ["s"], "t")],
  "a branch": [
    node("ReduceMax", ["x"], "most", { keepdims: 0n }),
    node("Cast", ["most"], "taken", to("bool")),
    node("If", ["taken"], "t", {
      then_branch: graph([], ["a"], copy("s", "a")),
      else_branch: graph([], ["b"], copy("x", "b")),
    }),
  ],
  "a loop's state": [
    node("Loop", ["two", "", "x"], "t", { body: graph(["i", "go", "old"], ["go", "new"], copy("s", "new")) }),
  ],
  "a scan": [node("Scan", ["s"], "t", { num_scan_inputs: 1n, body: graph(["row"], ["same"], copy("row", "same")) })],
  "a sequence that a loop grows": [
    node("SequenceConstruct", ["x"], "start"),
    node("Loop", ["two", "", "start"], "all", {
      body: graph(["i", "go", "old"], ["go", "new"], node("SequenceInsert", ["old", "s"], "new")),
    }),
    node("SequenceAt", ["all", "two"], "t"),
  ],
});

describe.each(["float16", "bfloat16"] as const)("%s", (half) => {
  // The square of 300 overflows float16. The square of 1 + 2⁻⁷ rounds to 1 + 2⁻⁶ in both types, and loses 2⁻¹⁴.
  const x = tensor(half, [2], [300, 1 + 2 ** -7]);
  const constants = {
    two: tensor("int64", [], [2]),
    near: tensor(half, [2], [0, 1 + 2 ** -6]),
    by: tensor(half, [2], [300, 1]),
  };
  const functions = [{ operator: "local.Copy", inputs: ["a"], outputs: ["b"], nodes: [copy("a", "b")] }];
  const expectResidue = (passage: NodeSpec[], expected: number[]) => {
    const nodes = [
      node("Mul", ["x", "x"], "s"),
      ...passage,
      node("Sub", ["t", "near"], "d"),
      node("Div", ["d", "by"], "y"),
    ];
    for (const device of DEVICES) {
      const [y] = run({ outputs: ["y"], constants, functions, nodes }, { x }, device);
      expect([y.dtype, ...valuesOf(y)], device).toEqual([half, ...expected]);
    }
  };

  test.each(Object.entries(PASSAGES(half)))("is not rounded by %s", (_, passage) =>
    expectResidue(passage, [300, 2 ** -14]),
  );

  test("is rounded by a cast from another type", () => {
    for (const narrowing of [node("Cast", ["wide"], "t", to(half)), node("CastLike", ["wide", "s"], "t")]) {
      expectResidue([node("Cast", ["s"], "wide", to("float32")), narrowing], [half === "float16" ? Infinity : 300, 0]);
    }
  });

  test("keeps its stated type for the operators that ask for it", () => {
    const nodes = [
      node("Neg", ["x"], "s"),
      node("BitCast", ["s"], "bits", to("uint16")),
      node("RandomUniformLike", ["s"], "drawn"),
      node("LayerNormalization", ["s", "by"], ["normal", "mean"]),
      node("Cast", ["s"], "wide", to("float32")),
      node("RMSNormalization", ["wide", "by"], "scaled"),
    ];
    const results = run(
      { outputs: ["bits", "drawn", "normal", "mean", "wide", "scaled"], constants, nodes, opset: 26 },
      { x },
    );
    expect(results.map(({ dtype }) => dtype)).toEqual(["uint16", half, half, "float32", "float32", half]);
    expect(results[0].bytes).toEqual(tensor(half, [2], [-300, -1 - 2 ** -7]).bytes);
  });
});

test("an RMS norm in float16 has ONNX Runtime's result, though its squares overflow", () => {
  const nodes = [
    node("Pow", ["x", "two"], "squares"),
    node("ReduceMean", ["squares"], "mean"),
    node("Sqrt", ["mean"], "root"),
    node("Div", ["x", "root"], "y"),
  ];
  const model = { outputs: { y: ["float16"] as const }, constants: { two: tensor("float16", [], [2]) }, nodes };
  return expectLikePeer(model, { x: tensor("float16", [4], [300, 1, 2, 3]) });
});

test.each<[string, number[], NodeSpec[]]>([
  ["a product", [128, 128], [node("MatMul", ["x", "w"], "y")]],
  [
    "a table and its transpose",
    [128, 128],
    [node("Gather", ["w", "rows"], "e"), node("Transpose", ["w"], "t"), node("MatMul", ["e", "t"], "y")],
  ],
  ["a scaled product", [128, 128], [node("Gemm", ["x", "w"], "y", { transB: 1n, alpha: 0.3 })]],
  ["a sum", [64, 2, 128], [node("Add", ["x", "w"], "t"), node("ReduceMax", ["t", "rows"], "y")]],
  [
    "a scan over layers",
    [3, 128, 128],
    [
      node("Scan", ["x", "w"], "y", {
        num_scan_inputs: 1n,
        body: graph(["h", "m"], ["next"], node("MatMul", ["h", "m"], "next")),
      }),
    ],
  ],
])("16-bit weights are never held in float32, in %s", (_, shape, nodes) => {
  const [x, w] = [noise([2, 128], 0, "float16"), noise(shape, 1, "float16")];
  const source = parseOnnx(writeModel(taking({ x }, { outputs: ["y"], constants: { w, rows: int64s(0, 1) }, nodes })));
  const { steps } = planOf(
    graphOf((g, inputs) => expandOnnx(g, source, inputs), [x]),
    TARGETS[0][1],
  );
  const buffers = allSteps(steps).flatMap(buffersOf);
  expect(Math.max(...buffers.map((buffer) => bytesIn(buffer, new Map())))).toBe(w.bytes.length);
});
