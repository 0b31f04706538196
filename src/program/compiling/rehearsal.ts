/**
 * A small model for the compiler's thread to practise on while it waits for its first job. The compiler runs at half its
 * speed until the JavaScript engine has translated and optimised it, and that time can pass while a real model is read.
 */

import { fromElements, type TensorData, zeros } from "../../graph/data.ts";
import type { Attribute, SourceGraph, SourceNode } from "../../graph/source.ts";
import type { CompileTarget } from "../../image/target.ts";
import type { Stages } from "../../stages.ts";
import { compileOutline } from "./compiler.ts";

const WIDTH = 96;

/** It has the kinds of work that most models have: shapes, a lookup, products, a normalisation, a softmax and a function. */
function practiceGraph(): SourceGraph {
  const nodes: SourceNode[] = [];
  const constants = new Map<string, TensorData>();
  const constant = (data: TensorData): string => {
    const name = `c${constants.size}`;
    constants.set(name, data);
    return name;
  };
  const integers = (...elements: number[]): string => constant(fromElements("int64", [elements.length], elements));
  const node = (
    operator: string,
    inputs: string[],
    attributes: Record<string, Attribute> = {},
    results = 1,
  ): string[] => {
    const outputs = Array.from({ length: results }, (_, i) => `v${nodes.length}.${i}`);
    nodes.push({
      domain: "",
      operator,
      version: 17,
      label: "",
      inputs,
      outputs,
      attributes: new Map(Object.entries(attributes)),
    });
    return outputs;
  };
  const of = (operator: string, ...inputs: string[]): string => node(operator, inputs)[0];
  const transposed = (x: string, ...perm: bigint[]): string => node("Transpose", [x], { perm })[0];
  const matrix = (dtype: TensorData["dtype"]): string => constant(zeros(dtype, [WIDTH, WIDTH]));

  const x = node("LayerNormalization", [
    of("Gather", matrix("float32"), "ids"),
    constant(zeros("float32", [WIDTH])),
  ])[0];
  const leading = of("Slice", of("Shape", x), integers(0), integers(2));
  const heads = of(
    "Reshape",
    of("MatMul", x, matrix("float32")),
    node("Concat", [leading, integers(3, 32)], { axis: 0n })[0],
  );
  const queries = transposed(heads, 0n, 2n, 1n, 3n);
  const mixed = of("MatMul", of("Softmax", of("MatMul", queries, transposed(heads, 0n, 2n, 3n, 1n))), queries);
  const joined = of("Add", x, of("Reshape", transposed(mixed, 0n, 2n, 1n, 3n), of("Shape", x)));
  const [bytes, scale, zero] = node("DynamicQuantizeLinear", [joined], {}, 3);
  const sums = node("Cast", [of("MatMulInteger", bytes, matrix("int8"), zero)], { to: 1n })[0];
  const result = of("Erf", of("Mul", sums, scale));
  const untyped = (name: string): SourceGraph["inputs"] => [{ name, dtype: undefined, shape: undefined }];
  return { inputs: untyped("ids"), outputs: untyped(result), constants, nodes, functions: [] };
}

export function* rehearse(target: CompileTarget): Stages {
  for (const batch of [1, 2, 1]) {
    const request = { inputs: [zeros("int64", [batch, 2])], donated: [], target };
    yield* compileOutline({ text: "", constants: [], declared: [] }, request, practiceGraph());
  }
}
