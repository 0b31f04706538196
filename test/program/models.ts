/** Small ONNX models for the tests of programs, sessions and commands. */

import { int64s, node, type TensorSpec, tensor, writeModel } from "../onnx/write.ts";
import { Random } from "../random.ts";

export const WEIGHTS = tensor("float32", [2, 3], [1, 2, 3, 4, 5, -6]);

/** y = x·WEIGHTS, and the rows of y that `rows` chooses. */
export const affine = (w: TensorSpec = WEIGHTS) =>
  writeModel({
    inputs: { x: ["float32", ["n", 2]], rows: ["int64", [null]] },
    outputs: { y: ["float32", ["n", 3]], chosen: ["float32", [null, 3]] },
    constants: { w },
    nodes: [node("MatMul", ["x", "w"], "y"), node("Gather", ["y", "rows"], "chosen")],
  });

export const negation = (dtype = "float32", input = "x") =>
  writeModel({
    inputs: { [input]: [dtype, ["n"]] },
    outputs: ["y"],
    nodes: [node(dtype === "bool" ? "Not" : "Neg", [input], "y")],
  });

export const unsupported = () =>
  writeModel({
    inputs: { x: ["float32", [1]] },
    outputs: ["z"],
    nodes: [node("custom.First", ["x"], "y"), node("custom.Second", ["y"], "z")],
  });

/** BERT as PyTorch exports it at opset 11, MiniLM among others: layer norm spelt out, and every reshape computed. */
export function bert({ layers = 2, width = 16, heads = 2, vocabulary = 50, positions = 512 } = {}) {
  const random = new Random(1);
  const [nodes, constants] = [[], {}];
  const op = (operator, inputs, attributes?) =>
    `t${nodes.push(node(operator, inputs, `t${nodes.length + 1}`, attributes))}`;
  const constant = (value) => op("Constant", [], { value });
  const scalar = (value, dtype = "float32") => constant(tensor(dtype, [], [value]));
  const initializer = (data) => {
    const name = `w${Object.keys(constants).length}`;
    constants[name] = data;
    return name;
  };
  const weight = (...shape) => initializer(tensor("float32", shape, () => random.real(-0.5, 0.5)));

  const sizeOf = (x, axis) =>
    op("Unsqueeze", [op("Gather", [op("Shape", [x]), scalar(axis, "int64")], { axis: 0n })], { axes: [0n] });
  const reshape = (x, ...last) =>
    op("Reshape", [
      x,
      op("Concat", [sizeOf(x, 0), sizeOf(x, 1), ...last.map((size) => constant(int64s(size)))], { axis: 0n }),
    ]);
  const dense = (x, from, to) => op("Add", [weight(to), op("MatMul", [x, weight(from, to)])]);
  const mean = (x) => op("ReduceMean", [x], { axes: [-1n] });
  function normalize(x) {
    const centred = op("Sub", [x, mean(x)]);
    const deviation = op("Sqrt", [op("Add", [mean(op("Pow", [centred, scalar(2)])), scalar(1e-12)])]);
    return op("Add", [op("Mul", [op("Div", [centred, deviation]), weight(width)]), weight(width)]);
  }
  function gelu(x) {
    const gate = op("Add", [op("Erf", [op("Div", [x, scalar(Math.SQRT2)])]), scalar(1)]);
    return op("Mul", [op("Mul", [x, gate]), scalar(0.5)]);
  }

  const mask = op("Unsqueeze", [op("Unsqueeze", ["attention_mask"], { axes: [1n] })], { axes: [2n] });
  const penalty = op("Mul", [op("Sub", [scalar(1), op("Cast", [mask], { to: 1n })]), scalar(-3.4028234663852886e38)]);
  const [zero, one] = [constant(int64s(0)), constant(int64s(1))];
  const numbers = op("Slice", [
    initializer(tensor("int64", [1, positions], (i) => i)),
    zero,
    sizeOf("input_ids", 1),
    one,
    one,
  ]);
  const embed = (rows, ids) => op("Gather", [weight(rows, width), ids]);
  let x = normalize(
    op("Add", [op("Add", [embed(vocabulary, "input_ids"), embed(2, "token_type_ids")]), embed(positions, numbers)]),
  );
  for (let layer = 0; layer < layers; layer++) {
    const project = (...perm) => op("Transpose", [reshape(dense(x, width, width), heads, width / heads)], { perm });
    const scores = op("Div", [
      op("MatMul", [project(0n, 2n, 1n, 3n), project(0n, 2n, 3n, 1n)]),
      scalar(Math.sqrt(width / heads)),
    ]);
    const mixed = op("MatMul", [op("Softmax", [op("Add", [scores, penalty])], { axis: 3n }), project(0n, 2n, 1n, 3n)]);
    const merged = reshape(op("Transpose", [mixed], { perm: [0n, 2n, 1n, 3n] }), width);
    x = normalize(op("Add", [dense(merged, width, width), x]));
    x = normalize(op("Add", [dense(gelu(dense(x, width, 4 * width)), 4 * width, width), x]));
  }
  const tokens = ["int64", ["batch_size", "sequence_length"]] as const;
  return writeModel({
    opset: 11,
    inputs: { input_ids: tokens, attention_mask: tokens, token_type_ids: tokens },
    outputs: { [x]: ["float32", ["batch_size", "sequence_length", width]] },
    constants,
    nodes,
  });
}
