/** Small ONNX programs of the kinds that a runtime with fixed kernels does badly, and one bare matrix product. */

import { int64s, node, tensor, writeModel } from "../test/onnx/write.ts";
import { Random } from "../test/random.ts";

function weights(seed: number, shape: readonly number[]): ReturnType<typeof tensor> {
  const random = new Random(seed);
  return tensor("float32", shape, () => random.real(-0.26, 0.26));
}

/** Comparisons, boolean logic and a choice between two formulas, summed along rows. */
export const maskedChain = (): Uint8Array =>
  writeModel({
    inputs: { x: ["float32", ["rows", "cols"]], y: ["float32", ["rows", "cols"]] },
    outputs: { total: ["float32", ["rows"]] },
    constants: { zero: tensor("float32", [], [0]), half: tensor("float32", [], [0.5]), one: int64s(1) },
    nodes: [
      node("Greater", ["x", "zero"], "p"),
      node("Less", ["y", "half"], "q"),
      node("Xor", ["p", "q"], "r"),
      node("Greater", ["x", "y"], "s"),
      node("Not", ["s"], "t"),
      node("And", ["r", "t"], "mask"),
      node("Mul", ["x", "y"], "xy"),
      node("Tanh", ["x"], "tx"),
      node("Add", ["xy", "tx"], "a"),
      node("Neg", ["y"], "ny"),
      node("Exp", ["ny"], "e"),
      node("Where", ["mask", "a", "e"], "w"),
      node("Or", ["p", "s"], "either"),
      node("Cast", ["either"], "keep", { to: 1n }),
      node("Mul", ["w", "keep"], "kept"),
      node("ReduceSum", ["kept", "one"], "total", { keepdims: 0n }),
    ],
  });

/** One layer of a graph network: each node takes the sum and the maximum of its neighbours' weighted features. */
export const messagePassing = (): Uint8Array =>
  writeModel({
    inputs: {
      h: ["float32", ["nodes", 64]],
      source: ["int64", ["edges"]],
      target: ["int64", ["edges"]],
      weight: ["float32", ["edges", 1]],
    },
    outputs: { next: ["float32", ["nodes", 64]] },
    constants: { one: int64s(1) },
    nodes: [
      node("Gather", ["h", "source"], "neighbours"),
      node("Mul", ["neighbours", "weight"], "messages"),
      node("Unsqueeze", ["target", "one"], "at"),
      node("ScatterND", ["h", "at", "messages"], "summed", { reduction: "add" }),
      node("ScatterND", ["h", "at", "messages"], "peak", { reduction: "max" }),
      node("Add", ["summed", "peak"], "both"),
      node("Relu", ["both"], "next"),
    ],
  });

/** A gated recurrent cell of 32 units under Scan, with its states collected in reverse. */
export function gatedScan(): Uint8Array {
  const row = ["float32", [1, 32]] as const;
  const rows = ["float32", ["steps", 1, 32]] as const;
  const gate = (name: string, activation: string): ReturnType<typeof node>[] => [
    node("MatMul", ["e", `w${name}`], `e${name}`),
    node("MatMul", ["s", `u${name}`], `s${name}`),
    node("Add", [`e${name}`, `s${name}`], `${name}in`),
    node(activation, [`${name}in`], name),
  ];
  const body = {
    inputs: { s: row, e: row },
    outputs: { s2: row, seen: row },
    nodes: [
      ...gate("z", "Sigmoid"),
      ...gate("c", "Tanh"),
      node("Sub", ["c", "s"], "d"),
      node("Mul", ["z", "d"], "zd"),
      node("Add", ["s", "zd"], "s2"),
      node("Identity", ["s2"], "seen"),
    ],
  };
  return writeModel({
    inputs: { h0: row, xs: rows },
    outputs: { last: row, states: rows },
    constants: Object.fromEntries(["wz", "uz", "wc", "uc"].map((name, i) => [name, weights(i + 1, [32, 32])])),
    nodes: [
      node("Scan", ["h0", "xs"], ["last", "states"], { body, num_scan_inputs: 1n, scan_output_directions: [1n] }),
    ],
  });
}

const HEADS = ["float32", [1, "n", 256]] as const;

/** Causal attention with four heads of 64, as ONNX Runtime's fused operator. */
export const groupedAttention = (): Uint8Array =>
  writeModel({
    inputs: { q: HEADS, k: HEADS, v: HEADS, last: ["int32", [1]], total: ["int32", []] },
    outputs: { y: ["float32"], keys: ["float32"], values: ["float32"] },
    nodes: [
      node("com.microsoft.GroupQueryAttention", ["q", "k", "v", "", "", "last", "total"], ["y", "keys", "values"], {
        num_heads: 4n,
        kv_num_heads: 4n,
      }),
    ],
  });

/** The same in plain operators, as an exporter writes it. */
export const spelledAttention = (): Uint8Array =>
  writeModel({
    inputs: { q: HEADS, k: HEADS, v: HEADS },
    outputs: { y: HEADS },
    constants: {
      split: int64s(1, -1, 4, 64),
      joined: int64s(1, -1, 256),
      scale: tensor("float32", [], [0.125]),
      one: tensor("int64", [], [1]),
    },
    nodes: [
      ...Object.entries({ q: [0n, 2n, 1n, 3n], k: [0n, 2n, 3n, 1n], v: [0n, 2n, 1n, 3n] }).flatMap(([name, perm]) => [
        node("Reshape", [name, "split"], `${name}4`),
        node("Transpose", [`${name}4`], `${name}h`, { perm }),
      ]),
      node("MatMul", ["qh", "kh"], "products"),
      node("Mul", ["products", "scale"], "scaled"),
      node("Shape", ["scaled"], "square", { start: 2n }),
      node("ConstantOfShape", ["square"], "hidden", { value: tensor("float32", [1], [-Infinity]) }),
      node("Trilu", ["hidden", "one"], "mask"),
      node("Add", ["scaled", "mask"], "scores"),
      node("Softmax", ["scores"], "shares"),
      node("MatMul", ["shares", "vh"], "heads"),
      node("Transpose", ["heads"], "rows", { perm: [0n, 2n, 1n, 3n] }),
      node("Reshape", ["rows", "joined"], "y"),
    ],
  });

export const product = (depth: number, columns: number): Uint8Array =>
  writeModel({
    inputs: { x: ["float32", ["rows", depth]] },
    outputs: { y: ["float32", ["rows", columns]] },
    constants: { w: weights(1, [depth, columns]) },
    nodes: [node("MatMul", ["x", "w"], "y")],
  });
