import { describe, expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import { refusal } from "../scratch.ts";
import { onDevices } from "./harness.ts";

describe("jit", () => {
  test("traces once for all sizes, unless it reads one", () => {
    const symbolic = vi.fn((x: tk.Tensor) =>
      x
        .reshape([x.size(0).mul(x.shape[1])])
        .slice([x.size(0).floorDiv(2)])
        .sum(),
    );
    const reading = vi.fn((x: tk.Tensor) => x.sum().div(x.shape[0]));
    const [f, g] = [tk.jit(symbolic), tk.jit(reading)];
    for (const n of [2, 5, 8, 5]) {
      expect([f(tk.ones([n, 3])).item(), g(tk.ones([n, 3])).item()]).toEqual([3 * n - Math.floor(n / 2), 3]);
    }
    expect([symbolic.mock.calls.length, reading.mock.calls.length]).toEqual([1, 3]);
  });

  test("gives each trace its own structure of results", () => {
    const rows = tk.jit((x: tk.Tensor) => ({ rows: x.unstack(), count: x.shape[0] }));
    for (const n of [2, 3, 2]) expect(rows(tk.ones([n]))).toMatchObject({ rows: { length: n }, count: n });
  });

  test("takes arguments that are no tensors as static, by value", () => {
    const body = vi.fn((x: tk.Tensor, { by }: { by: number | Float32Array }) => tk.div(x, by));
    const [f, x, list] = [tk.jit(body), tk.tensor([1]), Float32Array.of(2)];
    expect([0, -0, 0, list].map((by) => f(x, { by }).item())).toEqual([Infinity, -Infinity, Infinity, 0.5]);
    expect(f(x, { by: list.fill(4) }).item()).toBe(0.25);
    expect(body).toHaveBeenCalledTimes(4);
  });

  test("takes captured tensors as constants, and can read those", () => {
    let offset = tk.tensor(1).add(1);
    const f = tk.jit((x: tk.Tensor) => x.add(offset).mul(Number(offset.mul(5))));
    expect(f(tk.tensor(1)).item()).toBe(30);
    offset = tk.tensor(100);
    expect(f(tk.tensor(1)).item()).toBe(30);
  });

  test("points to loop when a traced tensor is used as a number", async () => {
    const f = tk.jit((x: tk.Tensor) => ((x as unknown as number) < 100 ? x : x.neg()));
    expect(await refusal(() => f(tk.tensor(1)))).toMatch(/^argument: jit: a traced float32\[\] has no value.*tk\.loop/);
  });

  test("points to size when a shape is not known", async () => {
    const rows = (x: tk.Tensor) => tk.zeros([x.shape[0], x.shape[1]]);
    const spec = { x: { shape: ["n", 3] } };
    expect(await refusal(() => tk.trace(({ x }) => ({ y: rows(x) }), spec))).toMatch(
      /size n is not known.*x\.size\(axis\)/,
    );
    expect(await refusal(() => tk.jit((x: tk.Tensor) => rows(x.nonzero()))(tk.ones([2])))).toContain("x.size(axis)");
  });

  test("refuses a traced tensor that outlives its function", async () => {
    const leaked: tk.Tensor[] = [];
    tk.jit((x: tk.Tensor) => leaked.push(x.exp()))(tk.tensor(1));
    for (const use of [() => leaked[0].add(1), () => tk.jit(() => leaked[0])()]) {
      expect(await refusal(use)).toContain("was traced by jit, and is used outside that function");
    }
  });
});

onDevices("donation", () => {
  const write = tk.jit((value: tk.Tensor, cache: tk.Tensor) => cache.indexPut(0, [0], value.sum()), { donate: [1] });

  test("gives up the argument", async () => {
    const [value, cache] = [tk.tensor(7), tk.tensor([1, 2])];
    expect(write(value, write(value, cache)).toArray()).toEqual([7, 2]);
    expect(await refusal(() => cache.toArray())).toBe("disposed: toArray: this float32 tensor has been donated");
    expect(await refusal(() => write(value, cache))).toMatch(/^disposed: jit/);
  });

  test("changes no tensor that shares the memory", async () => {
    const [first, second, third] = [0, 1, 2].map(() => tk.tensor([1, 2]));
    const [lazy, moved, constant] = [
      first.mul(1),
      await second.to(second.device),
      tk.jit((x: tk.Tensor) => x.mul(third)),
    ];
    constant(tk.tensor(1));
    for (const cache of [first, second, third]) write(tk.tensor(7), cache);
    for (const witness of [lazy, moved, constant(tk.tensor(1))]) expect(witness.toArray()).toEqual([1, 2]);
  });

  test("lets one tensor be donated and read in one call", () => {
    const x = tk.tensor([1, 2]);
    const f = tk.jit((a: tk.Tensor, b: tk.Tensor) => b.indexPut(0, [0], 9).add(a.flip()), { donate: [1] });
    expect(f(x, x).toArray()).toEqual([11, 3]);
  });

  test("loses nothing to a call that does not compile", async () => {
    const cache = tk.tensor(1);
    expect(await refusal(() => write(tk.tensor(7), cache))).toMatch(/^shape: indexPut/);
    expect(cache.item()).toBe(1);
  });
});

onDevices("transforms", () => {
  const loss = ({ w }: { w: tk.Tensor }, x: tk.Tensor, power: number) => w.mul(x).pow(power).sum();

  test("differentiate by the chosen arguments, in their structure", () => {
    const args = [{ w: tk.tensor([1, 2]) }, tk.tensor(3), 2] as const;
    const [value, [{ w }, x]] = tk.jit(tk.valueAndGrad(loss, { argnums: [0, 1] }))(...args);
    expect([value.item(), w.toArray(), x.item()]).toEqual([45, [18, 36], 30]);
    expect(
      tk
        .grad(loss, { argnums: 1 })(...args)
        .item(),
    ).toBe(30);
  });

  test("pass an auxiliary result on", () => {
    const f = (x: tk.Tensor) => [x.square().sum(), { best: x.argmax(), note: "kept" }] as const;
    const [gradient, { best, note }] = tk.grad(f, { hasAux: true })(tk.tensor([1, 4]));
    expect([gradient.toArray(), best.item(), note]).toEqual([[2, 8], 1, "kept"]);
  });

  test("keep the levels of nested gradients apart", () => {
    const outer = (x: tk.Tensor) => x.mul(tk.grad((y: tk.Tensor) => x.add(y).mul(x))(x));
    expect(tk.grad(outer)(tk.tensor(3)).item()).toBe(6);
  });
});
