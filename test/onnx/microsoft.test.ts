/** The operators that ONNX Runtime's own tools write, and those of the first operator sets. */

import { describe, test } from "vitest";
import { bytes, type Case, check, fed, floats, int32s, positive, scalar, weights8 } from "./cases.ts";
import { expectLikePeer, expectOnEveryDevice, noise, run, runOnPeer, valuesOf } from "./run.ts";
import { int64s, node, tensor } from "./write.ts";

const _ = undefined;
const ours = (cases: Case[]) => check(cases.map(([operator, ...rest]) => [`com.microsoft.${operator}`, ...rest]));
const [scale, zero] = [scalar("float32", 0.0213), scalar("uint8", 120)];
const output = [scalar("float32", 0.017123), scalar("uint8", 110)];

describe("quantised operators", () => {
  const image = bytes("uint8", 2, 3, 5, 6);
  const chances = [scalar("float32", 1 / 256), scalar("uint8", 0)];
  const table = (rows: number) => bytes("uint8", rows, 8);
  ours([
    ["QLinearAveragePool", [image, scale, zero, ...output], { kernel_shape: [2n, 3n], pads: [1n, 1n, 0n, 0n] }],
    [
      "QLinearAveragePool",
      [image, scale, zero, ...output],
      { kernel_shape: [2n, 2n], strides: [2n, 2n], channels_last: 1n },
    ],
    ["QLinearSoftmax", [bytes("uint8", 2, 3, 4), scale, zero, ...chances], { axis: 1n, opset: 13n }],
    ["QLinearSoftmax", [bytes("uint8", 2, 3, 4), scale, zero, ...chances], { axis: 1n, opset: 11n }],
    [
      "QLinearWhere",
      [tensor("bool", [3, 1], [1, 0, 1]), bytes("uint8", 3, 4), scale, zero, bytes("uint8", 4), ...output, ...output],
    ],
    ["NhwcMaxPool", [image], { kernel_shape: [2n, 2n], pads: [1n, 0n, 0n, 1n] }],
    [
      "QLinearConv",
      [image, scale, zero, weights8(4, 6, 2, 2), positive(4), scalar("int8", 0), scalar("float32", 0.3), zero],
      { channels_last: 1n },
    ],
    ["MatMulInteger16", [tensor("int16", [2, 3], [300, -2, 5, 9000, 7, -8]), tensor("int16", [3, 1], [400, -500, 6])]],
    [
      "QAttention",
      [
        bytes("uint8", 2, 3, 8),
        weights8(8, 24),
        noise([24]),
        scalar("float32", 0.004),
        positive(24),
        fed(int32s(3, 2)),
        zero,
        weights8(24),
      ],
      { num_heads: 2n },
    ],
    [
      "QEmbedLayerNormalization",
      [
        tensor("int32", [2, 3], [4, 0, 2, 1, 1, 3]),
        fed(tensor("int32", [2, 3], [0, 0, 1, 0, 1, 1])),
        table(5),
        table(4),
        table(2),
        bytes("uint8", 8),
        bytes("uint8", 8),
        fed(tensor("int32", [2, 3], [1, 1, 0, 1, 1, 1])),
        ...Array(5).fill(scale),
        ...Array(5).fill(zero),
      ],
      { epsilon: 1e-5 },
      { outputs: 2 },
    ],
    ...[0n, 1n].map(
      (kind): Case => [
        "MatMulBnb4",
        [noise([2, 3, 21]), bytes("uint8", 53), positive(7)],
        { K: 21n, N: 5n, block_size: 16n, quant_type: kind },
      ],
    ),
    [
      "MatMulNBits",
      [noise([3, 48]), bytes("uint8", 5, 3, 8), positive(15), _, tensor("int32", [48], (i) => (i * 7) % 3)],
      { K: 48n, N: 5n, block_size: 16n, bits: 4n },
    ],
  ]);
});

describe("mixtures of experts", () => {
  const routed = [noise([2, 3, 32]), fed(noise([6, 4], 1))];
  const gated = {
    activation_type: "swiglu",
    swiglu_fusion: 1n,
    activation_alpha: 1.702,
    activation_beta: 1,
    swiglu_limit: 1.5,
  };
  const small = (...shape: number[]) => tensor("float32", shape, (i) => 0.002 + ((i * 7) % 11) / 900);
  ours([
    ...["relu", "gelu", "silu", "identity"].map(
      (kind): Case => [
        "MoE",
        [...routed, noise([4, 16, 32]), noise([4, 16]), noise([4, 32, 16]), noise([4, 32])],
        { k: 2n, activation_type: kind },
      ],
    ),
    ["MoE", [...routed, noise([4, 32, 32]), _, noise([4, 32, 16])], { k: 3n, normalize_routing_weights: 1n, ...gated }],
    ...[0n, 1n].map(
      (normalized): Case => [
        "QMoE",
        [...routed, bytes("uint8", 4, 64, 16), small(4, 64), noise([4, 64]), bytes("uint8", 4, 32, 16), small(4, 32)],
        { k: 2n, normalize_routing_weights: normalized, ...gated },
      ],
    ),
    [
      "QMoE",
      [...routed, bytes("uint8", 4, 64, 32), small(4, 64), _, bytes("uint8", 4, 32, 32), small(4, 32)],
      { k: 1n, expert_weight_bits: 8n, normalize_routing_weights: 1n, ...gated },
    ],
    [
      "QMoE",
      [
        ...routed,
        bytes("uint8", 4, 64, 16),
        small(4, 64, 2),
        _,
        bytes("uint8", 4, 32, 16),
        small(4, 32, 2),
        _,
        _,
        _,
        _,
        bytes("uint8", 4, 64, 1),
        bytes("uint8", 4, 32, 1),
      ],
      { k: 2n, block_size: 16n, normalize_routing_weights: 1n, ...gated },
    ],
    [
      "QMoE",
      [
        ...routed,
        bytes("uint8", 4, 64, 16),
        small(4, 64),
        _,
        bytes("uint8", 4, 32, 16),
        small(4, 32),
        _,
        _,
        _,
        _,
        bytes("uint8", 4, 32),
        bytes("uint8", 4, 16),
        _,
        fed(positive(6, 4)),
      ],
      { k: 2n, ...gated },
    ],
  ]);
});

describe("recurrences and norms", () => {
  const recurrent = (queries: number, keys: number) => [
    noise([2, 3, 4 * queries]),
    fed(noise([2, 3, 4 * keys], 1)),
    fed(noise([2, 3, 12], 2)),
    fed(noise([2, 4, 4, 3])),
    fed(noise([2, 3, 4], 3)),
    fed(noise([2, 3, 4], 4)),
  ];
  ours([
    ["LinearAttention", recurrent(8, 4), { q_num_heads: 8n, kv_num_heads: 4n }, { outputs: 2 }],
    ["LinearAttention", recurrent(2, 2), { q_num_heads: 2n, kv_num_heads: 4n }, { outputs: 2 }],
    [
      "CausalConvWithState",
      [noise([2, 4, 5]), noise([4, 1, 3]), noise([4]), fed(noise([2, 4, 4]))],
      { activation: "silu", dilation: 2n },
      { outputs: 2 },
    ],
    [
      "CausalConvWithState",
      [noise([2, 5, 2, 2]), noise([4, 1, 3]), _, fed(noise([2, 2, 2, 2]))],
      { channels_last: 1n },
      { outputs: 2 },
    ],
    [
      "SkipLayerNormalization",
      [noise([2, 3, 8]), fed(noise([2, 3, 8], 1)), noise([8]), noise([8], 1), noise([8], 2)],
      {},
      { outputs: 4 },
    ],
    ["SkipSimplifiedLayerNormalization", [noise([2, 3, 8]), fed(noise([2, 3, 8], 1)), noise([8])], {}, { outputs: 4 }],
    ["CDist", [noise([3, 4]), noise([5, 4])], { metric: "euclidean" }],
  ]);
});

describe("attention", () => {
  const heads = { num_heads: 2n };
  const cache = (length: number, seed: number, depth = 4) => fed(noise([2, 2, length, depth], seed));
  const grouped = { num_heads: 4n, kv_num_heads: 2n };
  const fresh = (count: number, batch = 2) => [
    noise([batch, count, 64]),
    fed(noise([batch, count, 32], 1)),
    fed(noise([batch, count, 32], 2)),
  ];
  const lengths = (...each: number[]) => [
    fed(int32s(...each.map((length) => length - 1))),
    fed(scalar("int32", Math.max(...each))),
  ];
  const stored = (dtype: "int8" | "uint8", depth: number) => [
    fed(bytes(dtype, 2, 2, 4, depth)),
    fed(bytes(dtype, 2, 2, 4, depth)),
  ];
  const scaled = (kind: string, bits: bigint) => ({
    ...grouped,
    k_quant_type: kind,
    v_quant_type: kind,
    kv_cache_bit_width: bits,
  });
  const tables = [noise([24, 8], 1), noise([24, 8], 2)];
  ours([
    [
      "MultiHeadAttention",
      [noise([2, 3, 8]), fed(noise([2, 5, 8], 1)), fed(noise([2, 5, 8], 2))],
      { ...heads, unidirectional: 1n },
    ],
    [
      "RotaryEmbedding",
      [noise([1, 5, 32]), fed(tensor("int64", [1, 5], [0, 1, 2, 0, 1])), noise([3, 8]), noise([3, 8], 1)],
      { is_packed_batching: 1n },
    ],
    [
      "GroupQueryAttention",
      [...fresh(1), ...stored("int8", 16), ...lengths(5, 5), _, _, _, _, _, floats(0.01), floats(0.02)],
      scaled("PER_TENSOR", 8n),
      { outputs: 3 },
    ],
    [
      "GroupQueryAttention",
      [
        ...fresh(1),
        ...stored("uint8", 8),
        ...lengths(5, 5),
        _,
        _,
        _,
        _,
        _,
        positive(1, 2, 1, 16),
        positive(1, 2, 1, 16),
      ],
      scaled("PER_CHANNEL", 4n),
      { outputs: 3 },
    ],
    ...[1n, 2n].map(
      (stage): Case => [
        "GroupQueryAttention",
        [...fresh(3), _, _, ...lengths(3, 3)],
        { ...grouped, qk_output: stage },
        { outputs: 4 },
      ],
    ),
  ]);

  const attending = (
    feeds: Record<string, object>,
    attributes: object,
    outputs = ["y"],
    operator = "GroupQueryAttention",
  ) => {
    const given = Object.fromEntries(Object.entries(feeds).filter(([, data]) => data));
    const inputs = Object.entries(feeds).map(([name, data]) => (data ? name : ""));
    return [
      { opset: 21, outputs, nodes: [node(`com.microsoft.${operator}`, inputs, outputs, attributes)] },
      given,
    ] as const;
  };

  test.each([
    [3, 2],
    [9, 1],
    [7, 3],
    [20, 8],
  ])("a sliding cache of 6 that has seen %d tokens takes %d more", async (before, count) => {
    const [q, k, v] = fresh(count, 1);
    const [last, total] = lengths(before + count);
    const feeds = {
      q,
      k,
      v,
      pk: noise([1, 2, 6, 16], 3),
      pv: noise([1, 2, 6, 16], 4),
      last,
      total,
      cos: noise([40, 8]),
      sin: noise([40, 8], 1),
      at: _,
      bias: noise([1, 4, count, before + count]),
    };
    const [model, given] = attending(
      feeds,
      { ...grouped, sliding_window_cache: 1n, local_window_size: 4n, do_rotary: 1n },
      ["y", "keys", "values"],
    );
    // The rows after those in use are unspecified.
    const used = before + count - (before + count <= 6 ? 0 : 3 * Math.ceil((before + count - 6) / 3));
    const constants = { from: int64s(0), to: int64s(used), axis: int64s(2) };
    const cut = {
      ...model,
      constants,
      outputs: ["y", "kept"],
      nodes: [...model.nodes, node("Slice", ["keys", "from", "to", "axis"], "kept")],
    };
    expectOnEveryDevice(cut, given, await runOnPeer(cut, given));
  });

  test("MultiHeadAttention gives its scores", async () => {
    const [model, given] = attending(
      { q: noise([2, 3, 8]), k: noise([2, 3, 8], 1), v: noise([2, 3, 8], 2) },
      heads,
      ["y", "keys", "values", "scores"],
      "MultiHeadAttention",
    );
    await expectLikePeer(
      { ...model, outputs: { y: ["float32"], keys: ["float32"], values: ["float32"], scores: ["float32"] } },
      given,
    );
  });

  // ONNX Runtime has the rest only on GPUs, so each is compared with what it stands for.
  test("packed queries, keys and values", () => {
    const packed = noise([2, 3, 2, 3, 4]);
    const part = (i: number) =>
      tensor(
        "float32",
        [2, 3, 8],
        valuesOf(packed).filter((_, at) => (at >> 2) % 3 === i),
      );
    const pairs = tensor(
      "float32",
      [2, 3, 2, 2, 4],
      valuesOf(packed).filter((_, at) => (at >> 2) % 3 > 0),
    );
    const expected = run(...attending({ q: part(0), k: part(1), v: part(2) }, heads, ["y"], "MultiHeadAttention"));
    expectOnEveryDevice(...attending({ packed }, heads, ["y"], "MultiHeadAttention"), expected);
    expectOnEveryDevice(...attending({ q: part(0), pairs }, heads, ["y"], "MultiHeadAttention"), expected);
  });

  test("a shared buffer is read up to its length, and through the beams that it came from", () => {
    const step = { q: noise([2, 1, 8]), k: noise([2, 1, 8], 1), v: noise([2, 1, 8], 2), bias: _, mask: _, added: _ };
    const [pk, pv] = [cache(5, 3), cache(5, 4)];
    const firstOf = (x: typeof pk, swapped: boolean) =>
      tensor(
        "float32",
        [2, 2, 3, 4],
        (i) => valuesOf(x)[((Math.floor(i / 12) + 2 * Number(swapped)) % 4) * 20 + (i % 12)],
      );
    for (const swapped of [false, true]) {
      const expected = run(
        ...attending(
          { ...step, pk: firstOf(pk, swapped), pv: firstOf(pv, swapped) },
          heads,
          ["y"],
          "MultiHeadAttention",
        ),
      );
      const beams = swapped ? tensor("int32", [1, 2, 5], (i) => Number(i < 5)) : _;
      expectOnEveryDevice(
        ...attending({ ...step, pk, pv, length: int32s(3), beams }, heads, ["y"], "MultiHeadAttention"),
        expected,
      );
    }
  });

  test("a rotary Attention is a causal GroupQueryAttention with the angles of GPT-NeoX", () => {
    const [x, identity] = [noise([2, 3, 96]), tensor("float32", [96, 96], (i) => Number(i % 97 === 0))];
    const [cos, sin] = [Math.cos, Math.sin].map((f) =>
      tensor("float32", [3, 8], (i) => f((i >> 3) * 10000 ** (-(i % 8) / 8))),
    );
    const [last, total] = lengths(3, 3);
    const expected = run(
      ...attending(
        { x, k: _, v: _, pk: _, pv: _, last, total, cos, sin },
        { ...heads, kv_num_heads: 2n, do_rotary: 1n },
      ),
    );
    expectOnEveryDevice(
      ...attending({ x, identity }, { ...heads, unidirectional: 1n, do_rotary: 1n }, ["y"], "Attention"),
      expected,
    );
  });

  test("norms of each head come before the rotation, and a padded chunk is as good as a short one", () => {
    const [[q, k, v], [last, total], [cos, sin]] = [fresh(3, 1), lengths(6), tables];
    const rest = { pk: noise([1, 2, 8, 16], 3), pv: noise([1, 2, 8, 16], 4), last, total, cos, sin };
    const short = (x: typeof q) => ({
      ...x,
      shape: x.shape.with(1, 2),
      bytes: x.bytes.subarray(0, (x.bytes.length / 3) * 2),
    });
    const normed = (x: typeof q) => {
      const nodes = [node("RMSNormalization", ["x", "w"], "y", { epsilon: 1e-6 })];
      const [y] = run(
        { opset: 23, outputs: ["y"], nodes },
        { x: { ...x, shape: [x.bytes.length / 64, 16] }, w: noise([16]) },
      );
      return { ...y, shape: x.shape };
    };
    const attributes = { ...grouped, do_rotary: 1n };
    const expected = run(...attending({ q: normed(short(q)), k: normed(short(k)), v: short(v), ...rest }, attributes));
    const [model, given] = attending(
      { q, k, v, ...rest, a: _, b: _, c: _, d: _, e: _, qw: noise([16]), kw: noise([16]), valid: int32s(2) },
      attributes,
    );
    const constants = { from: int64s(0), to: int64s(2), axis: int64s(1) };
    expectOnEveryDevice(
      { ...model, constants, outputs: ["z"], nodes: [...model.nodes, node("Slice", ["y", "from", "to", "axis"], "z")] },
      given,
      expected,
    );
  });
});

describe("pooling over an input that is smaller than the window", () =>
  check(
    ["MaxPool", "AveragePool", "LpPool"].flatMap((operator) =>
      [10, 21].flatMap((opset) =>
        [
          [2, 1],
          [1, 5],
          [2, 2],
        ].flatMap((size): Case[] => [
          [operator, [noise([1, 2, ...size])], { kernel_shape: [3n, 2n], strides: [2n, 2n] }, { opset }],
          ...(operator === "AveragePool"
            ? [
                [
                  operator,
                  [noise([1, 2, ...size])],
                  { kernel_shape: [3n, 2n], strides: [3n, 2n], count_include_pad: 1n },
                  { opset },
                ] as Case,
              ]
            : []),
        ]),
      ),
    ),
  ));

describe("retired operators", () => {
  const [x, old] = [noise([2, 3, 4, 5]), { opset: 8 }];
  check([
    ["ImageScaler", [x], { scale: 0.5, bias: [1.5, -2.5, 0.25] }, old],
    ["Affine", [x], { alpha: 0.5, beta: 2.5 }, old],
    ["Crop", [x], { border: [1n, 2n, 1n, 0n] }, old],
    ["Crop", [x], { border: [1n, 1n, 0n, 0n], scale: [2n, 3n] }, old],
    ["DynamicSlice", [x, fed(int64s(1)), fed(int64s(-1)), int64s(3)], {}, old],
    ["ParametricSoftplus", [x], { alpha: 0.5, beta: 2.5 }, old],
    ["Scale", [x], { scale: 0.5 }, old],
    ["ScaledTanh", [x], { alpha: 0.5, beta: 2.5 }, old],
  ]);

  const rows = tensor("float32", [1, 2, 2], [-1, 2, -3, 4]);
  test.each([
    ["Add", { broadcast: 1n, axis: 1n }, [9, 12, 17, 24]],
    ["Mul", { broadcast: 1n }, [-10, 40, -30, 80]],
    ["PRelu", {}, [-10, 2, -60, 4]],
  ])("%s of opset 6 aligns its operands as it did then", (operator, attributes, expected) => {
    const model = {
      opset: 6,
      outputs: ["y"],
      constants: { w: floats(10, 20) },
      nodes: [node(operator, ["x", "w"], "y", attributes)],
    };
    expectOnEveryDevice(model, { x: rows }, [tensor("float32", [1, 2, 2], expected)]);
  });
});
