import { expect, test } from "vitest";
import { sourcesOf } from "../../src/schedule/sources.ts";
import { compile, Stack, WIDTH } from "../onnx/layers/stacks.ts";
import { noise } from "../onnx/run.ts";
import { int64s } from "../onnx/write.ts";

test.each([true, false])(
  "a launch leads to its own layer's nodes and weights, where sharing layers is %s",
  (shares) => {
    const s = new Stack();
    const y = s.repeat(s.input(noise([5, WIDTH])), 3, (x) => {
      // Rewriting reshapes this weight, and its name must survive that.
      const weight = s.op("Reshape", [s.weight(WIDTH * WIDTH), int64s(WIDTH, WIDTH)]);
      return s.op("Add", [x, s.op("Tanh", [s.op("MatMul", [s.norm(x), weight])])]);
    });
    const { calls, launches } = compile(s.model(y), s.feeds, shares);
    expect(calls).toEqual(shares ? [3] : []);
    const inLayer = (layer: number, ...names: string[]): string[] => names.map((name) => `${layer}.${name}`);
    expect(launches.map((launch) => sourcesOf(launch, undefined, new Map()))).toMatchObject(
      [0, 1, 2].flatMap((layer) => [
        { nodes: inLayer(layer, "LayerNormalization8"), weights: inLayer(layer, "w6", "w7") },
        { nodes: inLayer(layer, "MatMul9", "Tanh10", "Add11"), weights: inLayer(layer, "w1") },
      ]),
    );
  },
);
