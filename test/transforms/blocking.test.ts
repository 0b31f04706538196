import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { CPU_DEVICES } from "../devices.ts";

const device = CPU_DEVICES.find((name) => name !== "reference");
const random = (shape, seed) => tk.tensor(tk.random.normal(tk.random.key(seed), shape).dataSync(), { shape, device });

/** The scores are a result too, so they are kept whole. */
function keepingScores(q, k, v) {
  const [rows, columns] = [tk.arange(q.shape[1]).reshape([-1, 1]), tk.arange(k.shape[1])];
  const shares = tk.softmax(
    tk.where(columns.lessEqual(rows), q.matmul(k.transpose([0, 2, 1])).mul(8 ** -0.5), -Infinity),
    -1,
  );
  return shares.matmul(v).square().sum().add(shares.sum().mul(0));
}
const loss = (q, k, v) => tk.attention(q, k, v, { causal: true }).square().sum();
const gradientOf = (f) => tk.grad(f, { argnums: [0, 1, 2] });

test("the gradient by blocks of queries is the plain one, with a ragged last block", () => {
  const args = [1, 2, 3].map((seed) => random([2, 1500, 8], seed));
  const [blocked, plain] = [loss, keepingScores].map((f) => gradientOf(f)(...args));
  for (const [i, expected] of plain.entries()) {
    expect(blocked[i].sub(expected).abs().max().item()).toBeLessThan(1e-4 * expected.abs().max().item());
  }
});

test("the gradient of long attention runs in less memory than its scores take", () => {
  const type = { dtype: "float32", shape: [1, 4096, 8] };
  const options = { device, memoryLimit: (4 * 4096 ** 2) / 4 };
  const x = random(type.shape, 1);
  const run = (f) =>
    tk
      .trace(({ q, k, v }) => ({ ...gradientOf(f)(q, k, v) }), { q: type, k: type, v: type }, options)
      .runSync({ q: x, k: x, v: x });
  expect(run(loss)[1].shape).toEqual(type.shape);
  expect(() => run(keepingScores)).toThrow(/limit/i);
});
