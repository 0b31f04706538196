import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { Random } from "../random.ts";
import { refusal } from "../scratch.ts";
import { CATALOGUE, draw, drawSizes, toTensors } from "../tensor/catalogue.ts";
import { expectClose, ints, onDevices } from "../tensor/harness.ts";

onDevices("vmap agrees with one call for each example", () => {
  test.each(Object.entries(CATALOGUE))("%s", (_, entry) => {
    const random = new Random(5);
    const sizes = drawSizes(random, 2, 4);
    const examples = [0, 1, 2].map(() => toTensors(draw(entry, random, sizes, "float64")));
    const positions = [...examples[0].keys()];
    // All the inputs vary, and then each by itself.
    for (const mapped of positions.length > 1 ? [positions, ...positions.map((i) => [i])] : [positions]) {
      const args = positions.map((i) =>
        mapped.includes(i)
          ? tk.stack(
              examples.map((x) => x[i]),
              -1,
            )
          : examples[0][i],
      );
      const inAxes = positions.map((i) => (mapped.includes(i) ? -1 : null));
      const each = examples.map((example) => entry.run(...example.map((x, i) => (mapped.includes(i) ? x : args[i]))));
      expectClose(tk.vmap(entry.run, { inAxes })(...args), tk.stack(each), 1e-12);
    }
  });
}, ["reference"]);

onDevices("vmap", () => {
  test("maps trees, by axes given as trees", () => {
    const f = ({ x, y }: { x: tk.Tensor; y: tk.Tensor }, scale: number) => ({ sum: x.add(y).mul(scale), y });
    const mapped = tk.vmap(f, { inAxes: [{ x: 1, y: null }, null], outAxes: { sum: 1, y: 0 } });
    const { sum, y } = mapped(
      {
        x: tk.tensor([
          [1, 2, 3],
          [4, 5, 6],
        ]),
        y: tk.tensor([10, 20]),
      },
      2,
    );
    expect(sum.toArray()).toEqual([
      [22, 24, 26],
      [48, 50, 52],
    ]);
    expect(y.toArray()).toEqual([
      [10, 20],
      [10, 20],
      [10, 20],
    ]);
  });

  test("nests, and takes an empty batch", () => {
    const table = tk.vmap(tk.vmap(tk.mul, { inAxes: [null, 0] }), { inAxes: [0, null] });
    expect(table(tk.tensor([1, 2]), tk.tensor([3, 4, 5])).toArray()).toEqual([
      [3, 4, 5],
      [6, 8, 10],
    ]);
    expect(table(tk.zeros([0]), tk.tensor([3, 4, 5])).shape).toEqual([0, 3]);
  });

  test("gives each example its own trips, under and over grad", () => {
    const power = (x: tk.Tensor) =>
      tk.whileLoop(
        (y) => y.less(10),
        (y) => y.mul(x),
        x,
      );
    const xs = tk.tensor([2, 3, 11]);
    expect(tk.vmap(power)(xs).toArray()).toEqual([16, 27, 11]);
    expect(
      tk
        .jit(tk.vmap(tk.grad(power)))(xs)
        .toArray(),
    ).toEqual([32, 27, 1]);
    expect(
      tk
        .grad((x: tk.Tensor) => tk.vmap(power)(x).sum())(xs)
        .toArray(),
    ).toEqual([32, 27, 1]);
  });

  test("raises no index error from a branch that an example does not take", () => {
    const table = tk.tensor([10, 20]);
    const lookUp = (i: tk.Tensor) =>
      tk.cond(
        i.less(2),
        () => table.take(i),
        () => tk.tensor(-1),
      );
    expect(
      tk
        .vmap(lookUp)(ints([1, 7, 0]))
        .toArray(),
    ).toEqual([20, -1, 10]);
  });

  test("refuses batches of different sizes, and results that are ragged", async () => {
    expect(await refusal(() => tk.vmap(tk.add)(tk.zeros([2]), tk.zeros([3])))).toBe(
      "shape: vmap: the mapped axes of float32[2] and float32[3] differ in size",
    );
    expect(await refusal(() => tk.vmap(tk.nonzero)(tk.eye(2)))).toMatch(/^shape: vmap: .* changes size/);
  });
});
