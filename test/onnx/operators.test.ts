/** Operators against ONNX Runtime, with symbolic sizes. The cases favour what ONNX's own tests leave out. */

import { describe, expect, test } from "vitest";
import { FAMILIES } from "../../src/onnx/operators/index.ts";
import { MICROSOFT_SIGNATURES } from "../../src/onnx/operators/microsoft-signatures.ts";
import { HOST_FAMILIES } from "../../src/onnx/stepwise/operators.ts";
import { HAS_FLOAT64 } from "../devices.ts";
import { bytes, type Case, check, fed, floats, four, int32s, positive, scalar, weights8 } from "./cases.ts";
import { expectLikePeer, noise, run, valuesOf } from "./run.ts";
import { type AttributeSpec, int64s, node, tensor } from "./write.ts";

const [image, _] = [noise([2, 4, 5, 7]), undefined];

describe("older operator sets", () =>
  check([
    ["Softmax", [noise([2, 3, 4])], {}, { opset: 11 }],
    ["Hardmax", [noise([2, 3, 4])], { axis: 1n }, { opset: 11 }],
    ["Clip", [image], { min: -0.25 }, { opset: 7 }],
    ["Slice", [image], { starts: [1n, -4n], ends: [99n, -1n], axes: [1n, 3n] }, { opset: 9 }],
    ["Pad", [noise([2, 3])], { pads: [1n, 0n, 0n, 2n], value: 1.5 }, { opset: 7 }],
    ["Split", [image], { axis: 2n, split: [2n, 3n] }, { opset: 11, outputs: 2 }],
    ["Squeeze", [noise([1, 3, 1])], { axes: [-1n] }, { opset: 11 }],
    ["ReduceL2", [image], { axes: [1n, -1n], keepdims: 0n }, { opset: 11 }],
    ["TopK", [image], { k: 2n, axis: 1n }, { opset: 9, outputs: 2 }],
    ["Upsample", [image], { scales: [1, 1, 1.5, 2], mode: "linear" }, { opset: 7 }],
    ["Upsample", [image, floats(1, 1, 2.5, 3)], {}, { opset: 9 }],
    ["Resize", [image, floats(1, 1, 0.6, 1.5)], {}, { opset: 10 }],
    [
      "BatchNormalization",
      [noise([2, 3, 2]), ...[1, 2, 3].map((seed) => noise([3, 2], seed)), positive(3, 2)],
      { spatial: 0n },
      { opset: 7 },
    ],
  ]));

describe("resizing", () =>
  check([
    ...["asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel"].flatMap((coordinates): Case[] => [
      [
        "Resize",
        [image, _, floats(1, 1, 2, 3)],
        { coordinate_transformation_mode: coordinates, nearest_mode: "floor" },
      ],
      ["Resize", [image, _, _, int64s(2, 4, 1, 11)], { coordinate_transformation_mode: coordinates, mode: "linear" }],
    ]),
    ["Resize", [image, _, floats(1, 1, 3, 2)]],
    ["Resize", [image, _, floats(1, 1, 1.7, 0.7)], { mode: "cubic", exclude_outside: 1n }],
    ["Resize", [image, floats(), floats(), int64s(2, 4, 9, 3)], { nearest_mode: "ceil" }, { opset: 11 }],
  ]));

describe("windows", () =>
  check([
    ["Conv", [image, noise([6, 2, 3, 2]), noise([6])], { group: 2n, strides: [2n, 3n], auto_pad: "SAME_LOWER" }],
    [
      "Conv",
      [noise([1, 2, 9], 0, "float16"), noise([3, 2, 3], 0, "float16"), noise([3], 0, "float16")],
      { pads: [2n, 0n] },
    ],
    [
      "ConvTranspose",
      [image, noise([4, 3, 3, 2])],
      { group: 2n, strides: [2n, 3n], pads: [1n, 0n, 0n, 1n], output_padding: [1n, 0n] },
    ],
    ["ConvTranspose", [image, noise([4, 2, 3, 3])], { strides: [2n, 2n], auto_pad: "SAME_LOWER" }],
    ["ConvTranspose", [image, noise([4, 2, 3, 3])], { strides: [2n, 2n], output_shape: [10n, 14n] }],
    [
      "MaxPool",
      [image],
      { kernel_shape: [2n, 3n], strides: [2n, 2n], pads: [1n, 1n, 0n, 1n], ceil_mode: 1n },
      { outputs: 2 },
    ],
    ["MaxPool", [image], { kernel_shape: [2n, 2n], storage_order: 1n }, { outputs: 2 }],
    ["GlobalLpPool", [image], { p: 3n }],
    ["LRN", [image], { size: 3n, alpha: 0.5 }],
    [
      "MaxRoiPool",
      [image, tensor("float32", [2, 5], [1, 1, 0, 9, 7, 0, 10, 6, 20, 12])],
      { pooled_shape: [2n, 3n], spatial_scale: 0.5 },
    ],
    [
      "RoiAlign",
      [image, fed(tensor("float32", [2, 4], [0.5, 0, 6, 4.2, -3, 2, 9, 3])), int64s(1, 0)],
      { output_height: 2n, output_width: 3n },
    ],
    ...["linear", "nearest", "cubic"].flatMap((mode) =>
      ["zeros", "reflection"].map((padding): Case => {
        const grid = tensor("float32", [2, 3, 4, 2], (i) => Math.sin(i * 1.7) * 1.8);
        return ["GridSample", [image, fed(grid)], { mode, padding_mode: padding }];
      }),
    ),
  ]));

describe("indexing and signals", () =>
  check([
    ["GatherND", [image, fed(tensor("int64", [2, 3, 2], (i) => (i % 5) - 2))], { batch_dims: 1n }],
    [
      "ScatterND",
      [image, fed(tensor("int64", [3, 2], [0, 1, -1, 2, 0, 1])), fed(noise([3, 5, 7]))],
      { reduction: "add" },
    ],
    ["GatherElements", [noise([4, 5]), fed(tensor("int32", [2, 3], [0, -1, 2, 4, 4, 1]))], { axis: 1n }],
    ["OneHot", [int64s(0, -1, 7, 2), scalar("int64", 3), floats(-1, 5)], { axis: 0n }],
    ["Unique", [tensor("float32", [7], [3, 1, 3, 2, 1, 1, 0])], { sorted: 0n }, { outputs: 4 }],
    ["Pad", [noise([2, 3]), int64s(1, 0, 0, 2), fed(scalar("float32", 7))]],
    ["ReduceSumSquare", [image], { noop_with_empty_axes: 1n }],
    ...(HAS_FLOAT64 ? [["Pow", [tensor("int32", [3], [2, -3, 9]), floats(3, 2, 0.5)]] satisfies Case] : []),
    ["DFT", [noise([2, 15, 2]), scalar("int64", 12)], { inverse: 1n }],
    ["STFT", [noise([2, 40, 1]), scalar("int64", 6), positive(14)]],
  ]));

describe("recurrence", () => {
  const cell = (gates: number, steps = 4) => [
    noise([steps, 3, 2]),
    noise([2, gates * 5, 2]),
    noise([2, gates * 5, 5]),
    noise([2, gates * 10]),
  ];
  const [both, lengths] = [{ direction: "bidirectional", hidden_size: 5n }, fed(int32s(4, 1, 3))];
  const state = (seed: number) => fed(noise([2, 3, 5], seed));
  check([
    [
      "RNN",
      [...cell(1), lengths, state(1)],
      { ...both, activations: ["LeakyRelu", "HardSigmoid"], activation_alpha: [0.3, 0.4], activation_beta: [0.6, 0.6] },
      { outputs: 2 },
    ],
    ["GRU", [...cell(3), lengths, state(1)], both, { outputs: 2 }],
    ["GRU", cell(3), { ...both, linear_before_reset: 1n, clip: 0.7 }, { outputs: 2 }],
    ["LSTM", [...cell(4), lengths, state(1), state(2), noise([2, 15])], both, { outputs: 3 }],
    ["LSTM", [...cell(4, 1), _, state(1), state(2)], { ...both, input_forget: 1n, clip: 0.9 }, { outputs: 3 }],
  ]);
});

describe("quantisation", () => {
  const [scale, zero] = [scalar("float32", 0.05), scalar("uint8", 120)];
  const output = [scalar("float32", 0.37), scalar("uint8", 100)];
  const [a, b] = [bytes("uint8", 2, 3, 9), bytes("uint8", 9)];
  const blocked = { K: 40n, N: 5n, block_size: 16n };
  check([
    ["DynamicQuantizeLinear", [image], {}, { outputs: 3 }],
    ["DynamicQuantizeLinear", [floats(0, 0)], {}, { outputs: 3 }],
    ["DequantizeLinear", [bytes("int8", 2, 3), positive(2), weights8(2)], { axis: 0n }],
    ["MatMulInteger", [a, weights8(9, 4), fed(zero), weights8(4)]],
    ["ConvInteger", [bytes("uint8", 1, 2, 4, 4), bytes("uint8", 3, 2, 3, 3), zero, zero], { pads: [1n, 1n, 1n, 1n] }],
    ["QLinearMatMul", [a, scale, zero, weights8(9, 4), positive(4), tensor("int8", [4], () => 0), ...output]],
    [
      "QLinearConv",
      [
        bytes("uint8", 1, 2, 4, 4),
        scale,
        zero,
        weights8(3, 2, 3, 3),
        positive(3),
        scalar("int8", 0),
        ...output,
        int32s(5, -900, 70),
      ],
    ],
    ["com.microsoft.MatMulNBits", [noise([2, 3, 40]), bytes("uint8", 5, 3, 8), positive(15)], { ...blocked, bits: 4n }],
    [
      "com.microsoft.MatMulNBits",
      [noise([3, 40]), bytes("uint8", 5, 3, 8), positive(5, 3), bytes("uint8", 10), _, noise([5])],
      { ...blocked, bits: 4n },
    ],
    [
      "com.microsoft.MatMulNBits",
      [noise([3, 40]), bytes("uint8", 5, 3, 8), positive(5, 3), noise([5, 3])],
      { ...blocked, bits: 4n },
    ],
    ["com.microsoft.DynamicQuantizeMatMul", [noise([3, 9]), weights8(9, 4), positive(4), weights8(4), noise([4])]],
    ["com.microsoft.MatMulIntegerToFloat", [a, weights8(9, 4), scale, positive(4), zero, _, noise([4])]],
    [
      "com.microsoft.QGemm",
      [
        bytes("uint8", 3, 9),
        scale,
        zero,
        weights8(4, 9),
        scale,
        scalar("int8", 0),
        int32s(1, 200, -3000, 4),
        ...output,
      ],
      { transB: 1n },
    ],
    ["com.microsoft.QLinearAdd", [a, scale, zero, b, scalar("float32", 0.013), zero, ...output]],
    ["com.microsoft.QLinearMul", [a, scale, zero, b, scale, zero, ...output]],
    ["com.microsoft.QLinearSigmoid", [a, scale, zero, scalar("float32", 1 / 256), scalar("uint8", 0)]],
    ["com.microsoft.QLinearLeakyRelu", [a, scale, zero, ...output], { alpha: 0.3 }],
    ["com.microsoft.QLinearGlobalAveragePool", [a, scale, zero, ...output], { channels_last: 0n }],
    ["com.microsoft.QLinearConcat", [...output, a, scale, zero, a, ...output], { axis: 1n }],
  ]);

  test.each([
    [four("int4", 5, 32), four("int4", 5, 2)],
    [four("uint4", 5, 32), undefined],
    [bytes("uint8", 5, 16), bytes("uint8", 5, 1)],
    [bytes("uint8", 5, 16), undefined],
  ])("GatherBlockQuantized %#", (data, zeros) => {
    const nodes = [
      node("com.microsoft.GatherBlockQuantized", ["data", "i", "s", ...(zeros ? ["zeros"] : [])], "y", {
        block_size: 16n,
      }),
    ];
    const constants = { data, s: positive(5, 2), ...(zeros && { zeros }) };
    return expectLikePeer({ opset: 21, outputs: ["y"], constants, nodes }, { i: tensor("int64", [1, 3], [4, 0, -2]) });
  });

  test.each(["int4", "uint4"] as const)("%s weights and activations", (dtype) => {
    const nodes = [
      node("QuantizeLinear", ["x", "step", "middle"], "q"),
      node("DequantizeLinear", ["q", "step", "middle"], "a"),
      node("DequantizeLinear", ["w", "s", "z"], "b", { axis: 0n, block_size: 2n }),
      node("MatMul", ["a", "b"], "y"),
    ];
    const constants = {
      step: scale,
      middle: four(dtype),
      w: four(dtype, 5, 3),
      s: positive(3, 3),
      z: four(dtype, 3, 3),
    };
    return expectLikePeer({ opset: 21, outputs: ["y"], constants, nodes }, { x: noise([4, 5]) });
  });

  test("DynamicQuantizeLSTM is the LSTM of the weights that it stands for", () => {
    const [w, r, s] = [weights8(1, 2, 12), weights8(1, 3, 12), positive(1, 12)];
    const real = (name: string) => [
      node("Cast", [name], `${name}f`, { to: 1n }),
      node("Mul", [`${name}f`, "s"], `${name}s`),
      node("Transpose", [`${name}s`], `${name}t`, { perm: [0n, 2n, 1n] }),
    ];
    const nodes = [
      node("com.microsoft.DynamicQuantizeLSTM", ["x", "w", "r", "", "", "", "", "", "s", "z", "s", "z"], "y"),
      ...["w", "r"].flatMap(real),
      node("LSTM", ["x", "wt", "rt"], "expected"),
    ];
    const [y, expected] = run(
      { outputs: ["y", "expected"], constants: { w, r, s, z: tensor("int8", [1, 12], () => 0) }, nodes },
      { x: noise([4, 2, 2]) },
    );
    expect(valuesOf(y)).toEqual(valuesOf(expected));
  });
});

describe("ONNX Runtime's fusions", () => {
  const [x, vector] = [noise([2, 3, 8]), (seed: number) => noise([8], seed)];
  const tokens = (modulus: number) => fed(tensor("int32", [2, 3], (i) => (i * 3 + 1) % modulus));
  const mask = fed(tensor("int32", [2, 3], [1, 1, 1, 1, 1, 0]));
  const withSum = { outputs: ["y", "", "", "sum"] };
  check([
    ["com.microsoft.Gelu", [x]],
    ["com.microsoft.BiasGelu", [x, vector(1)]],
    ["com.microsoft.FastGelu", [x, vector(1)]],
    ["com.microsoft.QuickGelu", [x]],
    ["SimplifiedLayerNormalization", [x, vector(1)], { epsilon: 1e-3 }],
    [
      "com.microsoft.SkipLayerNormalization",
      [x, fed(noise([2, 3, 8], 1)), vector(1), vector(2), vector(3)],
      {},
      withSum,
    ],
    [
      "com.microsoft.SkipSimplifiedLayerNormalization",
      [x, fed(noise([2, 3, 8], 1)), vector(1), vector(2)],
      {},
      withSum,
    ],
    [
      "com.microsoft.EmbedLayerNormalization",
      [tokens(7), tokens(2), noise([7, 8]), noise([5, 8]), noise([2, 8]), vector(1), vector(2), mask],
      {},
      { outputs: 2 },
    ],
    ["com.microsoft.FusedMatMul", [noise([3, 2, 8]), noise([2, 5, 8])], { transB: 1n, transBatchA: 1n, alpha: 0.5 }],
    [
      "com.microsoft.FusedGemm",
      [noise([3, 8]), noise([8, 8]), vector(1)],
      { activation: "LeakyRelu", activation_alpha: 0.2 },
    ],
    [
      "com.microsoft.FusedConv",
      [image, noise([3, 4, 1, 1]), noise([3]), noise([2, 3, 5, 7])],
      { activation: "Clip", activation_params: [0, 0.5] },
    ],
  ]);
});

describe("attention", () => {
  const input = (length: number, width: number, seed = 0) => fed(noise([2, length, width], seed));
  const cache = (heads: number, length: number, depth: number, seed: number) =>
    fed(noise([2, heads, length, depth], seed));
  const mask = (length: number) => fed(tensor("int32", [2, length], (i) => Number(i !== 1 && i !== 2 * length - 1)));
  const projection = [noise([2, 3, 8]), noise([8, 24]), noise([24])];
  const tables = [noise([12, 8], 1), noise([12, 8], 2)];
  const grouped = { num_heads: 4n, kv_num_heads: 2n };
  const fresh = (length: number) => [noise([2, length, 64]), input(length, 32, 1), input(length, 32, 2)];
  const past = (length: number) => [cache(2, length, 16, 1), cache(2, length, 16, 2)];
  const lengths = (...totals: number[]) => [
    fed(int32s(...totals.map((total) => total - 1))),
    fed(scalar("int32", Math.max(...totals))),
  ];
  check([
    ["com.microsoft.Attention", [...projection, mask(3)], { num_heads: 2n }],
    ["com.microsoft.Attention", [...projection, fed(int32s(3, 2))], { num_heads: 2n, scale: 0.3 }],
    ["com.microsoft.Attention", [...projection, fed(int32s(3, 2, 1, 0))], { num_heads: 2n }],
    [
      "com.microsoft.Attention",
      [...projection, _, fed(noise([2, 2, 2, 4, 4]))],
      { num_heads: 2n, unidirectional: 1n },
      { outputs: 2 },
    ],
    [
      "com.microsoft.MultiHeadAttention",
      [noise([2, 3, 8]), input(5, 8), input(5, 12), noise([28]), mask(5), noise([1, 2, 3, 5])],
      { num_heads: 2n },
    ],
    [
      "com.microsoft.MultiHeadAttention",
      [noise([2, 3, 8]), input(3, 8, 1), input(3, 8, 2), _, _, _, cache(2, 4, 4, 1), cache(2, 4, 4, 2)],
      { num_heads: 2n, unidirectional: 1n },
      { outputs: 3 },
    ],
    ["com.microsoft.MultiHeadAttention", [noise([2, 3, 8]), cache(2, 5, 4, 1), cache(2, 5, 4, 2)], { num_heads: 2n }],
    ["com.microsoft.RotaryEmbedding", [noise([2, 3, 32]), fed(int64s(4)), ...tables]],
    [
      "com.microsoft.RotaryEmbedding",
      [noise([2, 2, 3, 20]), fed(tensor("int64", [2, 3], (i) => i * 2)), ...tables],
      { interleaved: 1n, rotary_embedding_dim: 16n, num_heads: 2n },
    ],
    [
      "com.microsoft.GroupQueryAttention",
      [...fresh(4), ...past(0), ...lengths(4, 4), ...tables],
      { ...grouped, do_rotary: 1n },
      { outputs: 3 },
    ],
    [
      "com.microsoft.GroupQueryAttention",
      [...fresh(1), ...past(5), ...lengths(6, 6), ...tables],
      { ...grouped, do_rotary: 1n, rotary_interleaved: 1n },
      { outputs: 3 },
    ],
    [
      "com.microsoft.GroupQueryAttention",
      [...fresh(1), ...past(5), ...lengths(6, 3)],
      { ...grouped, softcap: 0.5 },
      { outputs: 3 },
    ],
    [
      "com.microsoft.GroupQueryAttention",
      [noise([2, 5, 128]), _, _, ...past(0), ...lengths(5, 5)],
      { ...grouped, local_window_size: 2n },
      { outputs: 3 },
    ],
    [
      "com.microsoft.GroupQueryAttention",
      [...fresh(3), ...past(0), ...lengths(3, 3), _, _, _, noise([2, 1, 3, 3]), noise([4])],
      grouped,
      { outputs: 3 },
    ],
    // A padded prompt, whose last queries see no key within the window, and a bias that hides all keys from a query.
    [
      "com.microsoft.GroupQueryAttention",
      [...fresh(4), ...past(0), ...lengths(4, 1)],
      { ...grouped, local_window_size: 2n },
      { outputs: 3 },
    ],
    [
      "com.microsoft.GroupQueryAttention",
      [
        ...fresh(3),
        ...past(0),
        ...lengths(3, 3),
        _,
        _,
        _,
        tensor("float32", [2, 1, 3, 3], (i) => (i % 9 === 0 ? -Infinity : 0)),
        noise([4]),
      ],
      grouped,
      { outputs: 3 },
    ],
    // A layer that shares an earlier one's cache, and a first prompt with positions.
    [
      "com.microsoft.GroupQueryAttention",
      [noise([2, 1, 64]), input(0, 32), input(0, 32), ...past(5), ...lengths(5, 3), ...tables],
      { ...grouped, do_rotary: 1n },
      { outputs: 3 },
    ],
    [
      "com.microsoft.GroupQueryAttention",
      [...fresh(3), ...past(0), ...lengths(3, 3), ...tables, fed(tensor("int64", [2, 3], [2, 7, 1, 0, 0, 5]))],
      { ...grouped, do_rotary: 1n },
      { outputs: 3 },
    ],
    [
      "Attention",
      [
        noise([2, 4, 3, 4]),
        cache(2, 5, 4, 1),
        cache(2, 5, 6, 2),
        fed(tensor("bool", [3, 5], (i) => Number(i > 4 && i % 3 > 0))),
      ],
      {},
      { opset: 23 },
    ],
  ]);
});

describe("what is not honoured is refused by name", () => {
  const [x, constants] = [noise([1, 2, 8]), { nibbles: four("int4", 2) }];

  test.each<[string, string[], Record<string, AttributeSpec>, string]>([
    ["com.microsoft.Gelu", ["x"], { approximate: "tanh" }, "com.microsoft.Gelu with the attribute approximate"],
    ["com.microsoft.FastGelu", ["x", "", "x"], {}, "com.microsoft.FastGelu with input 2"],
    ["com.microsoft.MoE", ["x"], { use_sparse_mixer: 1n }, "use_sparse_mixer is not supported"],
    ["com.microsoft.QMoE", ["x"], { quant_type: "nvfp4" }, "quant_type"],
    ["CastLike", ["x", "nibbles"], {}, "a cast to 4-bit integers"],
  ])("%s", (operator, inputs, attributes, message) => {
    const model = { opset: 21, outputs: ["y"], constants, nodes: [node(operator, inputs, "y", attributes)] };
    expect(() => run(model, { x })).toThrow(message);
  });

  test("each of ONNX Runtime's operators has a signature", () => {
    const families = [...FAMILIES, ...HOST_FAMILIES].filter(({ domain }) => domain === "com.microsoft");
    const names = families.flatMap(({ operators }) => Object.keys(operators));
    expect(Object.keys(MICROSOFT_SIGNATURES).sort()).toEqual(names.sort());
  });
});
