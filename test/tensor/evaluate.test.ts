import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { ancestryOf } from "../../src/tensor/tape.ts";
import { expressionOf } from "../../src/tensor/tensor.ts";
import { compilationsDuring, onDevices } from "./harness.ts";

const waiting = (x: tk.Tensor) => ancestryOf([expressionOf(x)]);

onDevices("lazy tensors", (device) => {
  test("compile once, whatever the sizes and scalars", () => {
    const compilations = compilationsDuring(device, () => {
      for (let n = 5; n < 25; n++) {
        const x = tk
          .arange(2 * n)
          .reshape([n, 2])
          .slice([2, n - 1]);
        expect(
          x
            .mul(0)
            .add(n)
            .clip(0, 1000 + n)
            .sum()
            .item(),
        ).toBe(2 * (n - 3) * n);
      }
    });
    expect(compilations).toBe(1);
  });

  test("compile a gradient or a loop once, whatever the sizes and scalars", () => {
    const compilations = compilationsDuring(device, () => {
      for (let n = 2; n < 12; n++) {
        const f = (x: tk.Tensor) =>
          tk.loop({ init: x, count: n, body: (h) => ({ state: h.add(x.mul(n)) }) }).state.sum();
        expect(
          tk
            .grad(f)(tk.tensor(new Float32Array(n)))
            .toArray(),
        ).toEqual(Array(n).fill(1 + n * n));
      }
    });
    expect(compilations).toBe(1);
  });

  test("keep a chain that is never read short", () => {
    let x = tk.tensor([0]);
    const compilations = compilationsDuring(device, () => {
      for (let i = 0; i < 2000; i++) x = x.add(1);
    });
    expect(waiting(x).applications.length).toBeLessThan(256);
    expect(compilations).toBeLessThanOrEqual(2);
    expect(x.toArray()).toEqual([2000]);
  });

  test("do not compute a state again from the start when only a result of it is read", () => {
    let state = tk.tensor([0]);
    const compilations = compilationsDuring(device, () => {
      for (let i = 1; i <= 50; i++) {
        state = state.sub(1);
        expect(state.abs().item()).toBe(i);
      }
    });
    expect(waiting(state).applications.length).toBeLessThanOrEqual(2);
    expect(compilations).toBeLessThanOrEqual(3);
  });
});

onDevices("long chains", () => {
  test("are not cut for sharing values", () => {
    let x = tk.tensor([1]);
    for (let i = 0; i < 40; i++) x = x.add(x);
    expect(waiting(x).applications.length).toBe(40);
    expect(x.item()).toBe(2 ** 40);
  });

  test("keep few large tensors alive", () => {
    const large = new Uint8Array(8 * 2 ** 20);
    let total = tk.tensor([0], { dtype: "uint8" });
    for (let i = 0; i < 40; i++) total = total.add(tk.tensor(large).narrow(0, 0, 1));
    expect(waiting(total).leaves.filter(({ shape }) => shape[0] === large.length).length).toBeLessThan(32);
  });

  test("do not overflow the stack when traced", () => {
    const negate = (x: tk.Tensor) => Array.from({ length: 12_001 }).reduce<tk.Tensor>((y) => y.neg(), x);
    expect(tk.jit(negate)(tk.tensor(1)).item()).toBe(-1);
  });
}, ["reference"]);
