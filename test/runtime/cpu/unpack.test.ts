import { describe, expect, test } from "vitest";
import * as ops from "../../../src/ops/index.ts";
import { loadModel } from "../../../src/program/read.ts";
import { Runner } from "../../../src/program/runner.ts";
import { cpuDevice } from "../../../src/runtime/cpu/device.ts";
import { HostWeight } from "../../../src/runtime/weight.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { FunctionMaker } from "../../../src/variants/function-maker.ts";
import { node, writeModel } from "../../onnx/write.ts";
import { noise, sourceOf } from "../../schedule/plans.ts";
import { HOSTS, openHost } from "../targets.ts";

const PAGE_BYTES = 4096;

/** Whether any page under a weight has gone back to the system, which leaves zeros. */
const isDropped = (weight) => Buffer.from(weight.place).includes(Buffer.alloc(PAGE_BYTES));

const same = (a: Uint8Array, b: Uint8Array) => Buffer.compare(a, b) === 0;

/** The weight's shape, an input's, what is done with them, and whether the original can go. */
const CASES = {
  "a product with a ragged last panel": [[60, 110], [5, 60], (g, x, w) => [ops.matmul(g, x, w)], true],
  "a reshaped weight": [[6600], [5, 60], (g, x, w) => [ops.matmul(g, x, g.reshape(w, [60, 110]))], true],
  "a convolution": [[40, 16, 3, 3], [2, 16, 6, 6], (g, x, w) => [ops.conv(g, x, w, {})], true],
  "a weight that is packed two ways": [
    [80, 80],
    [5, 80],
    (g, x, w) => [ops.matmul(g, x, w), ops.matmul(g, x, g.transpose(w, [1, 0]))],
    true,
  ],
  "a weight that is packed and also summed": [
    [80, 80],
    [5, 80],
    (g, x, w) => [ops.add(g, ops.matmul(g, x, w), ops.sum(g, w, [0]))],
    true,
  ],
  "a part of a weight": [[60, 110], [5, 60], (g, x, w) => [ops.matmul(g, x, g.slice(w, [0, 0], [60, 64]))], false],
  "a weight that a run reads too": [
    [60, 110],
    [5, 60],
    (g, x, w) => [ops.matmul(g, x, w), ops.mul(g, w, ops.sum(g, x))],
    false,
  ],
};

describe.each(HOSTS.filter((name) => name !== "wasm"))("%s", (name) => {
  const device = cpuDevice(openHost(name));

  test.each(Object.entries(CASES))("%s", (_, [weightShape, shape, layer, canGo]) => {
    const [x, row] = [noise(shape), noise(shape.with(0, 1))];
    const [plain, weight] = [noise(weightShape, 2), new HostWeight(noise(weightShape, 2), true)];
    const source = sourceOf((g, [input]) => layer(g, input, g.constant(plain)), [x], [0]);
    const owning = new (class extends FunctionMaker {
      make(request) {
        const made = super.make(request);
        return { ...made, weights: made.weights.map((each) => (each.place === plain.bytes ? weight : each)) };
      }
    })(source);
    const [expected, actual] = [source, owning].map((program) => new Compiled(program, device));
    // One row is another variant, which may pack the weight anew.
    for (const input of [x, row, x]) {
      const [a, b] = [actual, expected].map((compiled) => compiled.runSync([input], { threads: 1 }));
      expect(a.every(({ bytes }, i) => same(bytes, b[i].bytes))).toBe(true);
      if (input === x && actual.compilations === 1) expect(isDropped(weight)).toBe(canGo);
    }
    for (const compiled of [actual, expected]) compiled.dispose();
    expect(same(weight.pin().bytes, plain.bytes)).toBe(true);
  });

  test("a loaded model gives up its weights, and keeps them once they have been read", async () => {
    const w = noise([160, 110]);
    const model = await loadModel(
      writeModel({
        inputs: { x: ["float32", ["n", 160]] },
        outputs: { y: ["float32", ["n", 110]] },
        constants: { w },
        nodes: [node("MatMul", ["x", "w"], "y")],
      }),
    );
    const runner = new Runner(model, device, 1);
    const [loaded] = runner.model.weights;
    const [first] = runner.runSync([noise([5, 160])]);
    expect(isDropped(loaded)).toBe(true);
    const { bytes } = loaded.pin();
    runner.dispose();
    expect(runner.runSync([noise([5, 160])])).toEqual([first]);
    expect(same(bytes, w.bytes)).toBe(true);
    runner.dispose();
  });
});
