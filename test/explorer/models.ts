/** Models that try the explorer. */

import { node, tensor, writeModel } from "../onnx/write.ts";

/** Each would run, hide the rest of the page or ask for a file, if it were taken for markup. */
export const HOSTILE = {
  input: "</script><script>window.invaded = 1</script>",
  weight: '<!--<script><img src=x onerror="window.invaded = 1">',
  output: "$& $` \u2028 &lt; </STYLE></title>",
};

/** A product with its epilogue, a softmax, a loop and a branch, under hostile names. */
export function sampler(): Uint8Array {
  const body = {
    inputs: ["trip", "going", "h"],
    outputs: ["still", "next"],
    nodes: [node("Identity", ["going"], "still"), node("Tanh", ["h"], "next")],
  };
  const arm = (operator: string) => ({ outputs: [operator], nodes: [node(operator, ["looped"], operator)] });
  return writeModel({
    inputs: { [HOSTILE.input]: ["float32", ["n", 32]] },
    outputs: [HOSTILE.output],
    constants: {
      [HOSTILE.weight]: tensor("float32", [32, 32], Math.sin),
      trips: tensor("int64", [], [3]),
      zero: tensor("float32", [], [0]),
    },
    nodes: [
      node("MatMul", [HOSTILE.input, HOSTILE.weight], "product"),
      node("Erf", ["product"], "activated"),
      node("Softmax", ["activated"], "shares"),
      node("Loop", ["trips", "", "shares"], "looped", { body }),
      node("ReduceSum", ["looped"], "total", { keepdims: 0n }),
      node("Greater", ["total", "zero"], "positive"),
      node("If", ["positive"], HOSTILE.output, { then_branch: arm("Sqrt"), else_branch: arm("Cos") }),
    ],
  });
}

/** Residual layers of five nodes, each of which also takes a mask from the very top. */
export function tower(layers: number): Uint8Array {
  const layer = (i: number) => [
    node("MatMul", [`x${i}`, `layer.${i}.weight`], `product${i}`),
    node("Add", [`product${i}`, "mask"], `masked${i}`),
    node("LogSoftmax", [`masked${i}`], `shares${i}`),
    node("MatMul", [`shares${i}`, `layer.${i}.weight`], `mixed${i}`),
    node("Add", [`mixed${i}`, `x${i}`], `x${i + 1}`),
  ];
  const numbers = [...Array(layers).keys()];
  return writeModel({
    inputs: { x0: ["float32", [16, 16]], mask: ["float32", [16, 16]] },
    outputs: [`x${layers}`],
    constants: Object.fromEntries(
      numbers.map((i) => [`layer.${i}.weight`, tensor("float32", [16, 16], (at) => Math.sin(i + at))]),
    ),
    nodes: numbers.flatMap(layer),
  });
}
