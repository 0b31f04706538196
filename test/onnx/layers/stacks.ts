/** Models that are stacks of residual layers, and the graphs and plans that they become. */

import { AVX2 } from "../../../src/backends/x64/x64.ts";
import type { TensorData } from "../../../src/graph/data.ts";
import { isKind } from "../../../src/graph/graph.ts";
import { verifyGraph } from "../../../src/graph/verify.ts";
import { expandOnnx } from "../../../src/onnx/expand.ts";
import { optimize } from "../../../src/optimize/optimize.ts";
import { specialize } from "../../../src/optimize/specialize.ts";
import { allNodes } from "../../../src/transforms/dataflow.ts";
import { launchesIn, planOf } from "../../schedule/plans.ts";
import { parseOnnx } from "../parse.ts";
import { type Feeds, noise } from "../run.ts";
import { type AttributeSpec, int64s, type ModelSpec, type NodeSpec, node, tensor, writeModel } from "../write.ts";

export const WIDTH = 8;

export const scalar = (value: number): TensorData => tensor("float32", [], [value]);

/** Writes nodes, and names each after its layer and its place there: "2.Relu4". */
export class Stack {
  readonly nodes: NodeSpec[] = [];
  readonly constants: Record<string, TensorData> = {};
  readonly feeds: Feeds = {};
  readonly outputs: string[] = [];
  private prefix = "";
  private count = 0;

  /** Applies `layer` to its own result this many times. */
  repeat(x: string, times: number, layer: (x: string, index: number) => string): string {
    for (let index = 0; index < times; index++) {
      [this.prefix, this.count] = [`${index}.`, 0];
      x = layer(x, index);
    }
    this.prefix = "end.";
    return x;
  }

  all(operator: string, inputs: (string | TensorData)[], results: number, attributes = {}): string[] {
    const names = inputs.map((input) => (typeof input === "string" ? input : this.constant(input)));
    const name = this.name(operator.replace("com.microsoft.", ""));
    const outputs = Array.from({ length: results }, (_, i) => `${name}:${i}`);
    this.nodes.push(node(operator, names, outputs, attributes, name));
    return outputs;
  }

  op(operator: string, inputs: (string | TensorData)[], attributes: Record<string, AttributeSpec> = {}): string {
    return this.all(operator, inputs, 1, attributes)[0];
  }

  constant(data: TensorData): string {
    const name = this.name("w");
    this.constants[name] = data;
    return name;
  }

  input(data: TensorData): string {
    const name = this.name("in");
    this.feeds[name] = data;
    return name;
  }

  /** No two are equal. */
  weight(...shape: number[]): TensorData {
    return noise(shape, 1000 * (this.nodes.length + 1) + this.count++);
  }

  dense(x: string, from = WIDTH, to = WIDTH): string {
    return this.op("Add", [this.op("MatMul", [x, this.weight(from, to)]), this.weight(to)]);
  }

  norm(x: string, epsilon = 1e-2): string {
    return this.op("LayerNormalization", [x, this.weight(WIDTH), this.weight(WIDTH)], { epsilon });
  }

  /** Attention over a cache that is an input and an output, with the shapes spelt as exporters spell them. */
  attention(x: string, mask?: string): string {
    const shape = this.op("Concat", [this.op("Shape", [x], { end: 1n }), int64s(WIDTH)], { axis: 0n });
    const [query, key] = [0, 1].map(() => this.op("Reshape", [this.dense(x), shape]));
    const cache = this.op("Concat", [this.input(this.weight(2, WIDTH)), key], { axis: 0n });
    this.outputs.push(cache);
    const scores = this.op("MatMul", [query, this.op("Transpose", [cache])]);
    const weights = this.op("Softmax", [mask ? this.op("Add", [scores, mask]) : scores]);
    return this.dense(this.op("MatMul", [weights, cache]));
  }

  /** The first axis of each input is symbolic, and named after its size. */
  model(...results: string[]): ModelSpec {
    const inputs = Object.entries(this.feeds).map(([name, { dtype, shape }]) => [
      name,
      [dtype, shape.map((size, axis) => (axis === 0 ? `n${size}` : size))],
    ]);
    const { nodes, constants } = this;
    return { inputs: Object.fromEntries(inputs), outputs: [...results, ...this.outputs], constants, nodes };
  }

  private name(stem: string): string {
    return `${this.prefix}${stem}${this.count++}`;
  }
}

/** Compiles as far as the plan, and verifies the graphs on the way. */
export function compile(model: ModelSpec, feeds: Feeds, sharesLayers = true) {
  const source = parseOnnx(writeModel(model));
  const { graph } = specialize(
    { declared: source.inputs.map(({ shape }) => shape), expand: (g, inputs) => expandOnnx(g, source, inputs) },
    source.inputs.map(({ name }) => feeds[name]),
    sharesLayers,
  );
  verifyGraph(graph);
  verifyGraph(optimize(graph));
  const nodes = allNodes(graph);
  const plan = planOf(graph, AVX2);
  /** How often each layer is called. */
  const calls = nodes
    .filter((each) => isKind(each, "layer"))
    .map(({ outputs: [handle] }) => nodes.filter(({ inputs }) => inputs[0] === handle).length);
  return { graph, plan, calls, launches: launchesIn(plan.steps) };
}
