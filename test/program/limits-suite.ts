/** The limits that a run can meet, on any device. After each refusal the same program must still work. */

import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { type NodeSpec, node, tensor, writeModel } from "../onnx/write.ts";
import { refusal } from "../scratch.ts";

/** The least of `sizes`, repeated to that shape, which only the run will tell. Then `last` is applied. */
const expansion = (rank: number, last: NodeSpec[]) =>
  tk.load(
    writeModel({
      inputs: { sizes: ["float32", [rank]] },
      outputs: ["y"],
      nodes: [
        node("ReduceMin", ["sizes"], "least", { keepdims: 0n }),
        node("CumSum", ["sizes", "axis"], "sums"),
        node("Min", ["sizes", "sums"], "opaque"),
        node("Cast", ["opaque"], "shape", { to: 7n }),
        node("Expand", ["least", "shape"], "x"),
        ...last,
      ],
      constants: { axis: tensor("int32", [], [0]) },
    }),
    { memoryLimit: 2 ** 26 },
  );

const runWith = async (program: tk.Program, ...sizes: number[]) => (await program.run({ sizes: tk.tensor(sizes) })).y;

export function limitsSuite(): void {
  test("a size from data is refused beyond 2³¹ - 1, and not clamped", async () => {
    const program = await expansion(2, [node("Shape", ["x"], "y")]);
    expect(await refusal(() => runWith(program, 0, 2 ** 32))).toMatch(
      /^limit: .*is 4294967296, and the limit is 2147483647/,
    );
    expect(await (await runWith(program, 2, 3)).array()).toEqual([2n, 3n]);
  });

  test.each([
    { what: "stored", last: [node("Neg", ["x"], "y")], total: -48 },
    {
      what: "only looped over",
      last: [node("Flatten", ["x"], "row", { axis: 0n }), node("ArgMax", ["row"], "y", { axis: 1n })],
      total: 0,
    },
  ])("sizes from data whose product wraps in 32 or 64 bits are refused, when $what", async ({ last, total }) => {
    const program = await expansion(3, last);
    expect(await refusal(() => runWith(program, 2 ** 22, 2 ** 21, 2 ** 21))).toMatch(/^limit: /);
    expect(await refusal(() => runWith(program, 2 ** 11, 2 ** 11, 2 ** 10))).toMatch(/^limit: /);
    expect(Number(await (await runWith(program, 2, 3, 4)).sum().array())).toBe(total);
  });

  test("an empty tensor cannot be reshaped to 2⁶⁴ elements, and read", async () => {
    const program = await expansion(3, [
      node("Constant", [], "nothing", { value: tensor("float32", [0], []) }),
      node("Reshape", ["nothing", "shape"], "huge", { allowzero: 1n }),
      node("Gather", ["huge", "axis"], "plane"),
      node("Gather", ["plane", "axis"], "row"),
      node("Gather", ["row", "axis"], "y"),
    ]);
    expect(await refusal(() => runWith(program, 2 ** 22, 2 ** 21, 2 ** 21))).toMatch(/^shape: Reshape/);
  });

  test("sizes of inputs that ask for more than any memory are refused", async () => {
    const program = tk.trace(({ x }) => ({ y: tk.ones([x.size(0), x.size(0), x.size(0)]) }), {
      x: { shape: ["n", 0] },
    });
    for (const size of [2 ** 14, 2 ** 22, 2 ** 31 - 1])
      expect(await refusal(() => program.run({ x: tk.tensor([], { shape: [size, 0] }) }))).toMatch(/^limit: /);
    expect((await program.run({ x: tk.zeros([2, 0]) })).y.shape).toEqual([2, 2, 2]);
  });

  test("memoryLimit counts results and intermediate values", async () => {
    const options = { memoryLimit: 100_000 };
    const outer = ({ x }) => x.outer(x);
    for (const f of [outer, (inputs) => outer(inputs).cumsum(1).max()]) {
      const program = tk.trace((inputs) => ({ y: f(inputs) }), { x: { shape: ["n"] } }, options);
      expect(await refusal(() => program.run({ x: tk.ones(200) }))).toMatch(
        /^limit: the run needs \d+ bytes .* 100000$/,
      );
      expect(await (await program.run({ x: tk.ones(50) })).y.min().array()).toBeGreaterThan(0);
    }
  });

  test("memoryLimit ends a loop that collects for ever", async () => {
    const collect = ({ count }) => ({
      rows: tk.loop({
        init: tk.ones(1000),
        while: (_, trip) => trip.notEqual(count),
        body: (row) => ({ state: row, emit: { row } }),
      }).outputs.row,
    });
    const program = tk.trace(collect, { count: { shape: [] } }, { memoryLimit: 200_000 });
    expect(await refusal(() => program.run({ count: tk.tensor(-1) }))).toMatch(/^limit: the run needs/);
    expect((await program.run({ count: tk.tensor(5) })).rows.shape).toEqual([5, 1000]);
  });
}
