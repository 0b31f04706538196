/**
 * Kinds of fault that runtimes have shipped, each with its right value. Every case runs with its operands as inputs,
 * which generated code computes, and as constants, which the folder does.
 */

import { expect, test } from "vitest";
import type { Scalar, TensorData } from "../../src/graph/data.ts";
import type { DType } from "../../src/graph/dtype.ts";
import { DEVICES } from "../devices.ts";
import { expectOnEveryDevice, type Feeds, run, valuesOf } from "./run.ts";
import { int64s, type NodeSpec, node, tensor } from "./write.ts";

/** Enough for several whole vectors of any width, and a tail. */
const LENGTH = 37;
const MOST = 2 ** 31 - 1;
const LOWEST = -3.4028234663852886e38;

/** The elements over and over. */
const cycle = (dtype: DType, ...elements: Scalar[]): TensorData =>
  tensor(dtype, [LENGTH], (i) => elements[i % elements.length]);
const floats = (shape: number[], ...elements: number[]): TensorData => tensor("float32", shape, elements);
/** Rows of `fill`, each with `special` at another place. */
const diagonal = (fill: number, special: number): TensorData =>
  tensor("float32", [LENGTH, LENGTH], (i) => (i % (LENGTH + 1) === 0 ? special : fill));

const identity = (from: string, to: string) => ({ outputs: [to], nodes: [node("Identity", [from], to)] });

const CASES: Record<string, [feeds: Feeds, nodes: NodeSpec[], expected: TensorData[]]> = {
  "a grid of one row lies in the middle, though its corners are aligned": [
    { theta: floats([1, 2, 3], 1, 0, 0, 0, 1, 0), size: int64s(1, 1, 1, 2) },
    [node("AffineGrid", ["theta", "size"], "y", { align_corners: 1n })],
    [floats([1, 1, 2, 2], -1, 0, 1, 0)],
  ],
  "an exponent is odd though no float32 holds it": [
    { x: floats([3], -1, -1, -2), e: int64s(2 ** 24 + 1, 2 ** 24 + 2, 3) },
    [node("Pow", ["x", "e"], "y")],
    [floats([3], -1, 1, -8)],
  ],
  ...Object.fromEntries(
    Object.entries({
      ReduceSum: [MOST, -MOST - 1, MOST, 5],
      ReduceL1: [MOST, MOST, MOST, 5],
      ReduceSumSquare: [MOST, MOST, MOST, 13],
      ReduceProd: [MOST, MOST, -MOST - 1, 0],
    }).map(([operator, totals]) => [
      `${operator} saturates, but only at its end`,
      [
        { x: tensor("int32", [4, 3], [MOST, MOST, 5, -MOST, -MOST, 5, MOST, MOST, -MOST, 2, 3, 0]), axes: int64s(1) },
        [node(operator, ["x", "axes"], "y", { keepdims: 0n })],
        [tensor("int32", [4], totals)],
      ],
    ]),
  ),
  "a mean of int64 is exact where their sum overflows": [
    { x: tensor("int64", [3, 3], [2n ** 62n, 2n ** 62n, 2n ** 62n + 4n, 6, 0, -1, -6, 0, 1]), axes: int64s(1) },
    [node("ReduceMean", ["x", "axes"], "y", { keepdims: 0n })],
    [int64s(2n ** 62n + 1n, 1, -1)],
  ],
  "a class with an infinite logit is certain": [
    { x: floats([1, 3], 0, Infinity, 0) },
    [node("Multinomial", ["x"], "y", { sample_size: 2n })],
    [tensor("int32", [1, 2], [1, 1])],
  ],
  "Hardmax of empty rows is empty": [{ x: floats([2, 0]) }, [node("Hardmax", ["x"], "y")], [floats([2, 0])]],
  "ArgMin finds NaN": [
    { x: diagonal(-1, NaN) },
    [node("ArgMin", ["x"], "y", { axis: 1n, keepdims: 0n })],
    [tensor("int64", [LENGTH], (i) => i)],
  ],
  "what overhangs in ceiling mode is not counted": [
    { x: floats([1, 1, 5], 1, 3, 5, 7, 9) },
    [node("AveragePool", ["x"], "y", { kernel_shape: [2n], strides: [2n], ceil_mode: 1n, count_include_pad: 1n })],
    [floats([1, 1, 3], 2, 6, 9)],
  ],
  "a cast through float16 rounds": [
    { x: cycle("float32", 2049, 1e5, 1e-8, 2051) },
    [node("Cast", ["x"], "h", { to: 10n }), node("Cast", ["h"], "y", { to: 1n })],
    [cycle("float32", 2048, Infinity, 0, 2052)],
  ],
  "a cast through an integer truncates": [
    { x: cycle("float32", 0.9, -0.9, 1.5) },
    [node("Cast", ["x"], "i", { to: 6n }), node("Cast", ["i"], "y", { to: 9n })],
    [cycle("bool", 0, 0, 1)],
  ],
  "Clip compares all 64 bits": [
    {
      x: cycle("int64", 2n ** 62n + 1n, 2n ** 32n, -(2n ** 40n)),
      low: tensor("int64", [], [1]),
      high: tensor("int64", [], [2n ** 62n]),
    },
    [node("Clip", ["x", "low", "high"], "y")],
    [cycle("int64", 2n ** 62n, 2n ** 32n, 1n)],
  ],
  "SAME padding allows for dilation": [
    { x: floats([1, 1, 5], 1, 2, 3, 4, 5), w: floats([1, 1, 3], 1, 10, 100) },
    [node("Conv", ["x", "w"], "y", { auto_pad: "SAME_UPPER", dilations: [2n] })],
    [floats([1, 1, 5], 310, 420, 531, 42, 53)],
  ],
  "integer division truncates and never traps": [
    { a: cycle("int32", -7, 7, -(2 ** 31), 5), b: cycle("int32", 2, -2, -1, 0) },
    [node("Div", ["a", "b"], "y")],
    [cycle("int32", -3, -3, -(2 ** 31), 0)],
  ],
  "Gather counts from the end": [
    { x: floats([3], 1, 2, 3), i: cycle("int64", -1, -3, 1) },
    [node("Gather", ["x", "i"], "y")],
    [cycle("float32", 3, 1, 2)],
  ],
  "a branch keeps a value that only it uses": [
    { x: floats([2], 1, 2), t: floats([], 1) },
    [
      node("Cast", ["x"], "same", { to: 1n }),
      node("Cast", ["t"], "c", { to: 9n }),
      node("If", ["c"], "y", {
        then_branch: identity("same", "a"),
        else_branch: { outputs: ["b"], nodes: [node("Neg", ["same"], "b")] },
      }),
    ],
    [floats([2], 1, 2)],
  ],
  "layer norm survives a large mean": [
    { x: tensor("float32", [1, 38], (i) => 16384 + (i % 2 ? 1 : -1)), w: tensor("float32", [38], () => 1) },
    [node("LayerNormalization", ["x", "w"], "y")],
    [tensor("float32", [1, 38], (i) => (i % 2 ? 1 : -1))],
  ],
  "the log-sum-exp of nothing but -∞ is -∞": [
    { x: cycle("float32", -Infinity) },
    [node("ReduceLogSumExp", ["x"], "y", { keepdims: 0n })],
    [floats([], -Infinity)],
  ],
  "a loop of no trips keeps its state and the shape of its outputs": [
    { n: tensor("int64", [], [0]), x: floats([2], 1, 2) },
    [
      node("Loop", ["n", "", "x"], ["y", "z"], {
        body: { inputs: ["i", "c", "s"], outputs: ["c", "t", "t"], nodes: [node("Neg", ["s"], "t")] },
      }),
    ],
    [floats([2], 1, 2), floats([0, 2])],
  ],
  "a product over an empty axis is 0": [
    { a: floats([2, 0]), b: floats([0, LENGTH]) },
    [node("MatMul", ["a", "b"], "y")],
    [tensor("float32", [2, LENGTH], () => 0)],
  ],
  "the mean of integers survives a sum that overflows": [
    { x: cycle("int32", 2e9) },
    [node("ReduceMean", ["x"], "y")],
    [tensor("int32", [1], [2e9])],
  ],
  "Min spreads NaN from either side": [
    { a: cycle("float32", NaN, 1, 3), b: floats([2, 1], 2, NaN) },
    [node("Min", ["a", "b"], "y")],
    [tensor("float32", [2, LENGTH], (i) => (i < LENGTH ? [NaN, 1, 2][i % 3] : NaN))],
  ],
  "Mod has the divisor's sign, and with fmod the dividend's": [
    { a: cycle("int64", -7, 7, 6), b: cycle("int64", 3, -3, -3) },
    [node("Mod", ["a", "b"], "y"), node("Mod", ["a", "b"], "z", { fmod: 1n })],
    [cycle("int64", 2, -2, 0), cycle("int64", -1, 1, 0)],
  ],
  "a negative pad crops": [
    { x: floats([4], 1, 2, 3, 4), p: int64s(-1, 2) },
    [node("Pad", ["x", "p"], "y")],
    [floats([5], 2, 3, 4, 0, 0)],
  ],
  "quantising rounds ties to even before it adds the zero point": [
    { x: cycle("float32", 1, 3, 5, -1, -3, 1000), s: floats([], 2), o: tensor("int8", [], [1]) },
    [node("QuantizeLinear", ["x", "s", "o"], "y")],
    [cycle("int8", 1, 3, 3, 1, -1, 127)],
  ],
  "the sum over an empty axis is 0": [
    { x: floats([3, 0]), axes: int64s(1) },
    [node("ReduceSum", ["x", "axes"], "y")],
    [floats([3, 1], 0, 0, 0)],
  ],
  "Relu keeps NaN": [{ x: cycle("float32", NaN, -1, 2) }, [node("Relu", ["x"], "y")], [cycle("float32", NaN, 0, 2)]],
  "a resize lands on a whole coordinate exactly": [
    { x: tensor("float32", [26], (i) => i), size: int64s(82) },
    [
      node("Resize", ["x", "", "", "size"], "y", {
        coordinate_transformation_mode: "half_pixel",
        nearest_mode: "floor",
      }),
    ],
    [tensor("float32", [82], (i) => Math.max(Math.floor(((2 * i + 1) * 26 - 82) / 164), 0))],
  ],
  "Scan reads backward and writes forward": [
    { s: floats([], 0), x: floats([3], 1, 2, 3) },
    [
      node("Scan", ["s", "x"], ["y", "z"], {
        num_scan_inputs: 1n,
        scan_input_directions: [1n],
        body: { inputs: ["a", "b"], outputs: ["t", "t"], nodes: [node("Add", ["a", "b"], "t")] },
      }),
    ],
    [floats([], 6), floats([3], 3, 5, 6)],
  ],
  "a scatter takes the greatest of all duplicates": [
    { x: floats([2], 0, 99), i: cycle("int64", 0, 1), u: tensor("float32", [LENGTH], (i) => 20 - Math.abs(i - 18)) },
    [node("ScatterElements", ["x", "i", "u"], "y", { reduction: "max" })],
    [floats([2], 20, 99)],
  ],
  "ScatterND counts each coordinate from the end": [
    { x: floats([2, 2], 1, 2, 3, 4), i: tensor("int64", [2, 2], [-1, 0, 0, -1]), u: floats([2], 7, 8) },
    [node("ScatterND", ["x", "i", "u"], "y")],
    [floats([2, 2], 1, 8, 7, 4)],
  ],
  "a backward slice reaches the first element": [
    {
      x: floats([3], 1, 2, 3),
      from: int64s(2n ** 63n - 1n),
      to: int64s(-(2n ** 63n)),
      axes: int64s(0),
      step: int64s(-1),
    },
    [node("Slice", ["x", "from", "to", "axes", "step"], "y")],
    [floats([3], 3, 2, 1)],
  ],
  "a softmax of the lowest floats is uniform": [
    { x: cycle("float32", LOWEST) },
    [node("Softmax", ["x"], "y")],
    [cycle("float32", 1 / LENGTH)],
  ],
  "n-grams compare all 64 bits": [
    { x: int64s(2n ** 60n + 1n, 2n ** 60n, 2n ** 60n + 1n) },
    [
      node("TfIdfVectorizer", ["x"], "y", {
        ...{ mode: "TF", min_gram_length: 1n, max_gram_length: 1n, max_skip_count: 0n },
        ...{ ngram_counts: [0n], ngram_indexes: [0n], pool_int64s: [2n ** 60n + 1n] },
      }),
    ],
    [floats([1], 2)],
  ],
  "the transpose of a square is no copy": [
    { x: floats([2, 2], 1, 2, 3, 4) },
    [node("Add", ["x", "x"], "d"), node("Transpose", ["d"], "t"), node("Add", ["t", "x"], "y")],
    [floats([2, 2], 3, 8, 7, 12)],
  ],
  "tanh saturates": [
    { x: cycle("float32", 100, -1e30, Infinity) },
    [node("Tanh", ["x"], "y")],
    [cycle("float32", 1, -1, 1)],
  ],
  "Where ignores the NaN that it does not choose": [
    { c: cycle("bool", 1, 0), a: cycle("float32", 1, NaN), b: cycle("float32", Infinity, 2) },
    [node("Where", ["c", "a", "b"], "y")],
    [cycle("float32", 1, 2)],
  ],
};

test.each(Object.entries(CASES))("%s", (_, [feeds, nodes, expected]) => {
  const outputs = ["y", "z"].slice(0, expected.length);
  expectOnEveryDevice({ outputs, nodes }, feeds, expected);
  expectOnEveryDevice({ outputs, nodes, constants: feeds }, {}, expected);
});

test.each(DEVICES)("a coordinate out of range is an error, though the merged index is not, on %s", (device) => {
  const model = { outputs: ["y"], nodes: [node("GatherND", ["x", "i"], "y")] };
  const at = (...coordinates: number[]) =>
    run(model, { x: floats([2, 2], 1, 2, 3, 4), i: int64s(...coordinates) }, device);
  expect(valuesOf(at(1, -2)[0])).toEqual([3]);
  expect(() => at(0, 2)).toThrow(/GatherND node .*index 2 is out of range for an axis of size 2/);
});

test.each(DEVICES)("a sequence's length must lie within its steps, on %s", (device) => {
  const [x, w] = [floats([2, 1, 1], 1, 2), floats([1, 1, 1], 1)];
  const recurrence = { outputs: ["y"], nodes: [node("RNN", ["x", "w", "w", "", "n"], "y", { hidden_size: 1n })] };
  const reversal = { outputs: ["y"], nodes: [node("ReverseSequence", ["x", "n"], "y")] };
  for (const length of [-1, 3]) {
    expect(() => run(recurrence, { x, w, n: tensor("int32", [1], [length]) }, device)).toThrow(/lengths of RNN/);
    expect(() => run(reversal, { x, n: int64s(length) }, device)).toThrow(/lengths of ReverseSequence/);
  }
});

const ones = (...shape: number[]): TensorData => tensor("float32", shape, () => 1);
const minusOne = (...shape: number[]): TensorData => tensor("int64", shape, [-1]);

test.each<[string, (TensorData | undefined)[], NodeSpec["attributes"]?]>([
  ["SoftmaxCrossEntropyLoss", [ones(1, 3), minusOne(1)], { ignore_index: -100n }],
  ["TensorScatter", [ones(1, 3, 1), ones(1, 1, 1), minusOne(1)]],
  ["RotaryEmbedding", [ones(1, 1, 1, 2), ones(3, 1), ones(3, 1), minusOne(1, 1)]],
  ["com.microsoft.RotaryEmbedding", [ones(1, 1, 2), minusOne(1, 1), ones(3, 1), ones(3, 1)]],
  [
    "com.microsoft.EmbedLayerNormalization",
    [minusOne(1, 1), undefined, ones(3, 2), ones(3, 2), undefined, ones(2), ones(2)],
  ],
  ["MaxUnpool", [ones(1, 1, 1), minusOne(1, 1, 1)], { kernel_shape: [2n] }],
  ["RoiAlign", [ones(2, 1, 2, 2), ones(1, 4), minusOne(1)]],
])("a negative index of %s does not count from the end", (operator, operands, attributes) => {
  const names = operands.map((operand, i) => (operand ? `x${i}` : ""));
  const feeds = Object.fromEntries(operands.flatMap((operand, i) => (operand ? [[names[i], operand]] : [])));
  const model = { outputs: ["y"], nodes: [node(operator, names, "y", attributes)] };
  for (const device of DEVICES) expect(() => run(model, feeds, device)).toThrow(/: .* is negative$/);
});

test.each(["Conv", "ConvTranspose"])("%s refuses a kernel_shape that is not its weight's", (operator) => {
  const model = { outputs: ["y"], nodes: [node(operator, ["x", "w"], "y", { kernel_shape: [2n] })] };
  const feeds = { x: floats([1, 1, 4], 1, 2, 3, 4), w: floats([1, 1, 3], 1, 2, 3) };
  expect(() => run(model, feeds)).toThrow(/kernel_shape is \[2\], but its weight is \[1, 1, /);
});

test("a 4-bit zero point is still one after a Reshape", () => {
  const constants = { zero: { dtype: "uint4", shape: [1], bytes: Uint8Array.of(0) } as const, none: int64s() };
  const nodes = [
    node("Reshape", ["zero", "none"], "z"),
    node("QuantizeLinear", ["x", "scale", "z"], "q"),
    node("DequantizeLinear", ["q", "scale"], "y"),
  ];
  const feeds = { x: floats([2], 3, 100), scale: floats([], 1) };
  expectOnEveryDevice({ outputs: ["y"], nodes, constants }, feeds, [floats([2], 3, 15)]);
});

test("nothing can be erased from an empty sequence", () => {
  const nodes = [node("SequenceEmpty", [], "s"), node("SequenceErase", ["s"], "t"), node("SequenceLength", ["t"], "y")];
  expect(() => run({ outputs: ["y"], nodes }, {})).toThrow(/the sequence is empty/);
});

test.each([16, 20])("an exported atan2 finds the phases of the real coefficients of %i samples", (length) => {
  // The rows' coefficients at frequency 0 and at half the rate are negative, positive, and 0.
  const periods = [
    [-3, 1, -3, 1],
    [3, -1, 3, -1],
    [1, 0, -1, 0],
  ];
  const x = tensor("float32", [3, length, 1], (i) => periods[Math.floor(i / length)][i % 4]);
  const constants = { bins: int64s(0, length / 2), zero: floats([], 0), pi: floats([], Math.PI) };
  const nodes = [
    node("DFT", ["x"], "spectrum", { onesided: 1n }),
    node("Gather", ["spectrum", "bins"], "ends", { axis: 1n }),
    node("Split", ["ends"], ["re", "im"], { axis: 2n, num_outputs: 2n }),
    node("Div", ["im", "re"], "slope"),
    node("Atan", ["slope"], "angle"),
    node("Add", ["angle", "pi"], "above"),
    node("Sub", ["angle", "pi"], "below"),
    node("Greater", ["im", "zero"], "upper"),
    node("Less", ["re", "zero"], "left"),
    node("Where", ["upper", "above", "below"], "turned"),
    node("Where", ["left", "turned", "angle"], "y"),
  ];
  for (const device of DEVICES) {
    const phases = valuesOf(run({ outputs: ["y"], constants, nodes }, { x }, device)[0]);
    expect(phases.slice(0, 4)).toEqual([Math.PI, -Math.PI, 0, 0].map((phase) => expect.closeTo(phase, 5)));
    expect(phases).not.toContain(NaN);
  }
});

test.each(DEVICES)("the coefficients of a symmetric signal lie on one side of the branch cut, on %s", (device) => {
  const x = tensor("float32", [1, 20, 1], (i) => Math.sin(Math.min(i, 20 - i) ** 2));
  const [spectrum] = run({ outputs: ["y"], nodes: [node("DFT", ["x"], "y", { onesided: 1n })] }, { x }, device);
  const imaginary = valuesOf(spectrum).filter((_, i) => i % 2 === 1) as number[];
  expect(imaginary.map(Math.sign)).toEqual([...new Array(10).fill(1), -1]);
  expect(Math.max(...imaginary.map(Math.abs))).toBeLessThan(1e-12);
});
