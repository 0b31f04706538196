import { expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import { Run } from "../../src/runtime/cpu/run.ts";
import { COMPILED_DEVICES, onDevices } from "./harness.ts";

function maskedChain(x: tk.Tensor, y: tk.Tensor): tk.Tensor {
  const [positive, above] = [x.greater(0), x.greater(y)];
  const mask = positive.logicalXor(y.less(0.5)).logicalAnd(above.logicalNot());
  const chosen = tk.where(mask, x.mul(y).add(x.tanh()), y.neg().exp());
  return chosen.mul(positive.logicalOr(above).astype("float32")).sum(1);
}

function messagePassing(h: tk.Tensor, source: tk.Tensor, target: tk.Tensor, weight: tk.Tensor): tk.Tensor {
  const messages = h.indexSelect(0, source).mul(weight);
  const at = target.expandDims(1).broadcastTo([target.size(0), h.size(1)]);
  return h
    .scatterAdd(0, at, messages)
    .add(h.scatterMax(0, at, messages))
    .relu();
}

onDevices(
  "fusion",
  () => {
    test("a masked chain is one kernel, with no mask in memory", () => {
      const [x, y] = [0, 1].map(() => tk.zeros([64, 2048]));
      const { kernels, arenaBytes } = tk.jit(maskedChain).explain(x, y);
      expect([kernels.length, arenaBytes]).toEqual([1, 0]);
    });

    test("message passing never stores the edges × features array", () => {
      const [nodes, edges, features] = [200, 20_000, 64];
      const indices = tk.zeros([edges], { dtype: "int64" });
      const { kernels, arenaBytes } = tk
        .jit(messagePassing)
        .explain(tk.zeros([nodes, features]), indices, indices, tk.zeros([edges, 1]));
      expect(Math.max(arenaBytes, ...kernels.map(({ bytes }) => bytes))).toBeLessThan(edges * features);
    });

    test("a loop of 2,000 trips is one call into generated code", () => {
      const entries = vi.spyOn(Run.prototype, "advance");
      const [last, all] = tk.scan((h, x) => [h.add(x), h.tanh()], tk.zeros([32]), tk.ones([2000, 32]));
      const calls = entries.mock.calls.length;
      entries.mockRestore();
      expect([calls, last.dataSync()[0], all.shape]).toEqual([1, 2000, [2000, 32]]);
    });

    test("a write to a donated cache touches only what it writes", () => {
      const write = (cache: tk.Tensor, at: tk.Tensor, row: tk.Tensor) => cache.indexPut(0, at, row.exp());
      const args = [tk.zeros([1000, 64]), tk.tensor([3], { dtype: "int32" }), tk.zeros([1, 64])] as const;
      const kernels = (donate: number[]) =>
        tk
          .jit(write, { donate })
          .explain(...args)
          .kernels.map(({ shape }) => shape.reduce((a, b) => Number(a) * Number(b), 1));
      expect([kernels([]), kernels([0])]).toEqual([[64_000, 64], [64]]);
    });
  },
  COMPILED_DEVICES,
);
