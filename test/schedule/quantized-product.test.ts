/** Products with block-quantised weights: their values on every device, and the forms that they take on a CPU. */

import { describe, expect, test } from "vitest";
import { RELAXED_SIMD128, SIMD128 } from "../../src/backends/wasm/wasm.ts";
import { AVX2, AVX512_VNNI } from "../../src/backends/x64/x64.ts";
import { countOf, type TensorData } from "../../src/graph/data.ts";
import type { DType } from "../../src/graph/dtype.ts";
import * as tk from "../../src/index.ts";
import type { ContractionKernel } from "../../src/kernel/kernel.ts";
import { verifyKernel } from "../../src/kernel/verify.ts";
import { expandOnnx } from "../../src/onnx/expand.ts";
import { parseOnnx } from "../onnx/parse.ts";
import {
  expectClose,
  expectLikePeer,
  expectOnEveryDevice,
  noise,
  run,
  runOnPeer,
  taking,
  valuesOf,
} from "../onnx/run.ts";
import { type ModelSpec, node, tensor, writeModel } from "../onnx/write.ts";
import { Random } from "../random.ts";
import { HOSTED_DEVICES } from "../runtime/targets.ts";
import { graphOf, launchesIn, planOf } from "./plans.ts";

interface Case {
  rows: number[];
  depth: number;
  columns: number;
  bits: number;
  block: number;
  zeros?: "packed" | "float";
  level?: number;
  dtype?: DType;
}

function modelOf({ depth, columns, bits, block, zeros, level = 0, dtype = "float32" }: Case): ModelSpec {
  const random = new Random(depth + columns);
  const bytes = (...shape: number[]) => tensor("uint8", shape, () => random.bits() >>> 24);
  const blocks = Math.ceil(depth / block);
  const fractions = (scale: number) => tensor(dtype, [columns, blocks], () => scale * (random.bits() / 2 ** 32));
  const constants = {
    weights: bytes(columns, blocks, (block * bits) / 8),
    scales: fractions(-0.1),
    ...(zeros && { zeros: zeros === "float" ? fractions(2 ** bits) : bytes(columns, Math.ceil((blocks * bits) / 8)) }),
  };
  const sizes = { K: depth, N: columns, bits, block_size: block, accuracy_level: level };
  const attributes = Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, BigInt(size)]));
  const nodes = [node("com.microsoft.MatMulNBits", ["x", ...Object.keys(constants)], ["y"], attributes)];
  return { opset: 21, outputs: ["y"], constants, nodes };
}

/** Weights that `DequantizeLinear` widens, in blocks along the sum. With `isTransposed` each column's are together. */
function dequantizing(
  dtype: string,
  depth: number,
  columns: number,
  hasZeros = false,
  isTransposed = false,
): ModelSpec {
  const random = new Random(depth);
  const shapeOf = (length: number) => (isTransposed ? [columns, length] : [length, columns]);
  const integers = (length: number) => {
    const { bytes } = tensor("uint8", [(length * columns) / (dtype === "int8" ? 1 : 2)], () => random.bits() >>> 24);
    return { dtype, shape: shapeOf(length), bytes };
  };
  const constants = {
    weights: integers(depth),
    scales: noise(shapeOf(depth / 32)),
    ...(hasZeros && { zeros: integers(depth / 32) }),
  };
  const transB = BigInt(isTransposed);
  const nodes = [
    node("DequantizeLinear", Object.keys(constants), ["widened"], { axis: transB, block_size: 32n }),
    node("Gemm", ["x", "widened"], ["y"], { transB }),
  ];
  return { opset: 21, outputs: ["y"], constants, nodes };
}

/** Activations that lose nothing when they are rounded: whole steps, with 127 of them somewhere in every 16. */
function onSteps({ rows, depth, block, dtype = "float32" }: Case): TensorData {
  const random = new Random(countOf(rows));
  return tensor(dtype, [...rows, depth], (i) => {
    const [row, k] = [Math.floor(i / depth), i % depth];
    const step = 2 ** -(5 + ((row + Math.floor(k / block)) % 4));
    return step * (k % 16 === 0 ? (row % 2 ? 127 : -127) : (random.bits() % 255) - 127);
  });
}

const CASES: Case[] = [
  { rows: [1], depth: 96, columns: 48, bits: 4, block: 32 },
  { rows: [2, 7], depth: 96, columns: 37, bits: 4, block: 32, zeros: "packed" },
  { rows: [], depth: 200, columns: 21, bits: 4, block: 128, zeros: "packed" },
  { rows: [1], depth: 48, columns: 40, bits: 4, block: 16, zeros: "float" },
  { rows: [7], depth: 32, columns: 70, bits: 4, block: 32 },
  { rows: [5], depth: 1664, columns: 17, bits: 4, block: 64, dtype: "float16" },
  { rows: [1], depth: 128, columns: 33, bits: 8, block: 32, zeros: "packed" },
  { rows: [9], depth: 192, columns: 24, bits: 8, block: 64 },
  { rows: [1], depth: 80, columns: 35, bits: 2, block: 16 },
  { rows: [6], depth: 160, columns: 32, bits: 2, block: 32, zeros: "packed" },
];

describe("values", () => {
  test.each(CASES)("in floating point: %j", (each) => {
    const x = noise([...each.rows, each.depth], 0, each.dtype);
    return expectLikePeer(modelOf(each), { x });
  });

  test.each(CASES)("by integer dot products: %j", async (each) => {
    const feeds = { x: onSteps(each) };
    expectOnEveryDevice(modelOf({ ...each, level: 4 }), feeds, await runOnPeer(modelOf(each), feeds));
  });

  test.each([
    [1, "int4", false, false],
    [2, "int4", true, true],
    [1, "uint4", true, false],
    [9, "int4", true, false],
    [9, "uint4", false, true],
    [1, "int8", true, true],
    [9, "int8", false, false],
  ] as const)("%i rows by DequantizeLinear of %s, with zero points %s, transposed %s", (rows, dtype, ...form) =>
    expectLikePeer(dequantizing(dtype, 1600, 38, ...form), { x: noise([rows, 1600]) }),
  );

  test.each([1, 9])("%i rows by float16 weights, with subnormals and an infinity among them", (rows) => {
    const special = [2 ** -24, -(2 ** -15), Infinity];
    const plain = valuesOf(noise([1600, 21]));
    const weights = tensor("float16", [1600, 21], (i) =>
      i % 21 < 2 ? special[i % 21] : i === 20 ? special[2] : plain[i],
    );
    const nodes = [node("Cast", ["weights"], ["widened"], { to: 1n }), node("MatMul", ["x", "widened"], ["y"])];
    return expectLikePeer({ opset: 21, outputs: ["y"], constants: { weights }, nodes }, { x: noise([rows, 1600]) });
  });

  const rounding: Case = { rows: [5], depth: 64, columns: 80, bits: 4, block: 32, level: 4 };

  test.each(HOSTED_DEVICES)(
    "%s rounds activations to the nearest of 127 steps, and takes a block of zeros",
    (device) => {
      const exact = valuesOf(noise([5, 64])).map((value, i) => (i >> 5 === 3 ? 0 : Number(value)));
      const rounded = exact.map((value, i) => {
        const step = Math.max(...exact.slice(i & ~31, (i | 31) + 1).map(Math.abs)) / 127;
        return step && step * Math.round(value / step);
      });
      const [x, expected] = [exact, rounded].map((elements) => tensor("float32", [5, 64], elements));
      expectClose(run(modelOf(rounding), { x }, device), run(modelOf(rounding), { x: expected }));
    },
  );

  test.each(HOSTED_DEVICES)("%s does not overflow on the greatest weights and activations", (device) => {
    for (const bits of [4, 8]) {
      const model = modelOf({ ...rounding, bits });
      const weights = tensor("uint8", [80, 2, 4 * bits], () => 255);
      const greatest = { ...model, constants: { ...model.constants, weights } };
      const x = tensor("float32", [2, 64], (i) => (i < 64 ? 1 : -1));
      expectClose(run(greatest, { x }, device), run(greatest, { x }));
    }
  });

  test.each(HOSTED_DEVICES)("%s keeps a NaN, and keeps it to its row", (device) => {
    const x = tensor("float32", [2, 64], (i) => (i === 40 ? Number.NaN : 1));
    const [y] = run(modelOf(rounding), { x }, device);
    expect(valuesOf(y).map(Number.isNaN)).toEqual([...Array(160).keys()].map((i) => i < 80));
  });
});

describe.each(HOSTED_DEVICES)("a program on %s", (device) => {
  const each: Case = { rows: [9], depth: 512, columns: 500, bits: 4, block: 32, zeros: "packed", level: 4 };
  const feeds = { x: noise([9, 512]) };
  const file = writeModel(taking(feeds, modelOf(each)));
  const input = (on: string) => tk.tensor(valuesOf(feeds.x), { shape: [9, 512], device: on });

  test("gives the same bits on any number of threads, and once it has been saved with its weights packed", async () => {
    const [one, three] = await Promise.all([1, 3].map((threads) => tk.load(file, { device, threads })));
    const results = [one, three].map((program) => program.runSync({ x: input(device) }).y.toArray());
    const saved = await tk.load(one.encode(), { device });
    expect([results[1], saved.runSync({ x: input(device) }).y.toArray()]).toEqual([results[0], results[0]]);
    for (const program of [one, three, saved]) program.dispose();
  });

  test("has the gradient that it would have if nothing were rounded", async () => {
    const gradientOn = async (on: string) => {
      const program = await tk.load(file, { device: on });
      const gradient = tk.jit(tk.grad((x) => program.call({ x }).y.sum()))(input(on));
      return [tensor("float32", [9, 512], gradient.toArray().flat())];
    };
    expectClose(await gradientOn(device), await gradientOn("reference"));
  });
});

describe("structure", () => {
  function lastLaunchOf(model: ModelSpec, x: TensorData, target = AVX2) {
    const source = parseOnnx(writeModel(taking({ x }, model)));
    const graph = graphOf((g, inputs) => expandOnnx(g, source, inputs), [x]);
    const launches = launchesIn(planOf(graph, target).steps);
    for (const { kernel } of launches) verifyKernel(kernel);
    const last = launches[launches.length - 1];
    return { ...(last.kernel as ContractionKernel), buffers: last.buffers, launches };
  }
  const planFor = (each: Case, target = AVX2) => lastLaunchOf(modelOf(each), onSteps(each), target);
  const usual: Case = { rows: [8], depth: 128, columns: 64, bits: 4, block: 32 };

  test.each(CASES)("every case takes integer dot products where it may: %j", (each) => {
    expect(planFor({ ...each, level: 4 }).product.blocks?.rounded).toBeDefined();
  });

  test("four terms go to a lane, unless two products could saturate", () => {
    const groups = [4, 8].flatMap((bits) =>
      [AVX2, AVX512_VNNI, SIMD128, RELAXED_SIMD128].map(
        (target) => planFor({ ...usual, bits, level: 4 }, target).tiling,
      ),
    );
    expect(groups).toMatchObject([4, 4, 2, 4, 2, 4, 2, 2].map((group) => ({ group })));
  });

  test("in floating point, one row sums by block and many share a widened panel", () => {
    const [one, many] = [planFor({ ...usual, rows: [1] }), planFor(usual)];
    expect([one.launches.length, many.launches.length]).toEqual([1, 1]);
    expect(one.product.blocks).toMatchObject({ bits: 4, length: 32, rounded: undefined });
    expect(many.tiling).toMatchObject({ widensPanel: true });
  });

  test.each([false, true])("signed 4-bit weights, transposed %s, are summed by block from one copy", (isTransposed) => {
    const { buffers, product } = lastLaunchOf(dequantizing("int4", 256, 64, false, isTransposed), noise([1, 256]));
    const packed = buffers.filter(({ dtype }) => dtype !== "float32");
    expect(product.blocks).toBeDefined();
    expect(packed).toMatchObject([
      { storage: { isReversible: true, launches: [{ buffers: [{}, { storage: { kind: "constant" } }] }] } },
    ]);
  });

  test("weights and scales are packed by a copy that can be undone, and grow no larger", () => {
    for (const each of [usual, { ...usual, rows: [1] }, { ...usual, level: 4 }]) {
      const packed = planFor(each).buffers.filter(({ storage }) => storage.kind === "derived");
      expect(packed.map(({ dtype, length }) => `${length} ${dtype}`).sort()).toEqual(["1024 int32", "256 float32"]);
      expect(packed).toMatchObject(Array(2).fill({ storage: { isReversible: true } }));
    }
  });
});
