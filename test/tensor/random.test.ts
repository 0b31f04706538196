import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { HAS_FLOAT64 } from "../devices.ts";
import { expectClose, numbers, onDevices } from "./harness.ts";

const { random } = tk;

onDevices("random numbers", () => {
  test("are Threefry-2x32-20", () => {
    // The known answer for a key and counter of zeros, from the Random123 test vectors.
    const [dtype, precision] = HAS_FLOAT64 ? (["float64", 53] as const) : (["float32", 24] as const);
    const bits = random.uniform(random.key(0), [], { dtype }).item() as number;
    expect(BigInt(bits * 2 ** precision)).toBe(0x6b200159_99ba4efen >> BigInt(64 - precision));
  });

  test("depend on the key alone, traced or mapped", () => {
    const draw = (key: tk.Tensor) => random.uniform(key, [3]);
    const keys = random.keys(random.key(1), 2);
    const rows = [...random.split(random.key(1)), random.foldIn(random.key(1), 0), random.key(1)].map(draw);
    expect(tk.jit(tk.vmap(draw))(keys).toArray()).toEqual(tk.stack(rows.slice(0, 2)).toArray());
    expect(new Set(rows.flatMap(numbers)).size).toBe(12);
  });
});

onDevices("distributions", () => {
  const count = 4000;
  const moments = (x: tk.Tensor) => tk.stack([x.astype("float32").mean(), x.astype("float32").std()]);

  test("have their means and deviations", () => {
    const key = random.key(2);
    expectClose(moments(random.uniform(key, count, { low: 1, high: 4 })), [2.5, Math.sqrt(0.75)], 0.02);
    expectClose(moments(random.normal(key, count, { mean: 1, std: 2 })), [1, 2], 0.04);
    expectClose(moments(random.normal(key, count, { dtype: "float64" })), [0, 1], 0.04);
    expectClose(moments(random.bernoulli(key, count, 0.2)), [0.2, 0.4], 0.02);
    expectClose(moments(random.dropout(key, tk.ones(count), 0.2)), [1, 0.5], 0.02);
    const logits = tk.log([0.1, 0, 0.9]).broadcastTo([count, 3]);
    expectClose(random.categorical(key, logits).oneHot(3).mean(0), [0.1, 0, 0.9], 0.02);
  });

  test("stay in their ranges", () => {
    const key = random.key(3);
    expect(new Set(numbers(random.randint(key, 100, -2, 1)))).toEqual(new Set([-2, -1, 0]));
    expect(random.uniform(key, count, { dtype: "bfloat16" }).max().item()).toBe(255 / 256);
    const order = random.permutation(key, 20);
    expect(order.sort().toArray()).toEqual(tk.arange(20).toArray());
    expect(order.toArray()).not.toEqual(tk.arange(20).toArray());
  });
}, ["cpu"]);

test("parameters that widen the shape do not make elements share a number", () => {
  const [key, zeros] = [tk.random.key(1), tk.zeros([20])];
  const draws = [
    (shape) => tk.random.uniform(key, shape, { low: zeros }),
    (shape) => tk.random.normal(key, shape, { mean: zeros }),
    (shape) => tk.random.bernoulli(key, shape, zeros.add(0.5)),
    (shape) => tk.random.randint(key, shape, zeros, 100),
  ];
  for (const draw of draws) expect(draw([]).toArray()).toEqual(draw([20]).toArray());
});

test.each(["float16", "float32"] as const)("a uniform draw of %s is below high", (dtype) => {
  const draws = tk.random.uniform(tk.random.key(0), [20_000], {
    low: 1024,
    high: 1024 + (dtype === "float16" ? 4 : 2 ** -11),
    dtype,
  });
  expect(draws.max().item()).toBe(dtype === "float16" ? 1027 : 1024 + 3 * 2 ** -13);
});
