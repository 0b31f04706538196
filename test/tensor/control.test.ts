import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { refusal } from "../scratch.ts";
import { ints, onDevices } from "./harness.ts";

type Options = Partial<tk.LoopOptions<tk.Tensor, "x", "seen">>;

/** Adds 1, or each slice, to a state that starts at 0. */
function counting(options: Options) {
  const { state, outputs, trips } = tk.loop<tk.Tensor, "x", "seen">({
    init: tk.tensor(0),
    body: (h, { x }) => ({ state: h.add(x ?? 1), emit: { seen: h.add(x ?? 1) } }),
    ...options,
  });
  return [state.item(), outputs.seen.toArray(), trips.item()];
}

onDevices("loop", () => {
  const over = () => ({ x: tk.tensor([1, 10, 100]) });

  test("stops at the first of count, while and over", () => {
    expect(counting({ count: 2, over: over() })).toEqual([11, [1, 11], 2]);
    expect(counting({ count: ints(9), over: over() })).toEqual([111, [1, 11, 111], 3]);
    expect(counting({ count: 9, while: (h) => h.less(5), over: over() })).toEqual([11, [1, 11], 2]);
    expect(counting({ count: tk.tensor(2n ** 32n), while: (_, i) => i.less(1) })).toEqual([1, [1], 1]);
  });

  test("makes no trips for a negative count, a false test or an empty axis", () => {
    for (const options of [
      { count: -3 },
      { count: ints(-3) },
      { while: () => false },
      { over: { x: tk.zeros([0]) } },
    ]) {
      expect(counting(options)).toEqual([0, [], 0]);
    }
  });

  test("starts a reversed iterator at the far end, however few the trips", () => {
    expect(counting({ count: 2, over: { x: { tensor: over().x, reverse: true } } })).toEqual([110, [100, 110], 2]);
  });

  test("puts zeros after the values, in either order", () => {
    const until = (h: tk.Tensor) => h.less(2);
    expect(counting({ while: until, collect: { seen: { length: 3 } } })[1]).toEqual([1, 2, 0]);
    expect(counting({ while: until, collect: { seen: { length: 3, order: "reverse" } } })[1]).toEqual([2, 1, 0]);
  });

  test("refuses more trips than the length", async () => {
    expect(await refusal(() => counting({ count: 3, collect: { seen: { length: 2 } } }))).toBe(
      'shape: loop: it makes 3 trips, more than the length 2 that "seen" is collected to',
    );
    expect(await refusal(() => counting({ while: (h) => h.less(3), collect: { seen: { length: 2 } } }))).toMatch(
      /^shape: loop: it makes more trips than the length 2 that "seen" is collected to/,
    );
  });

  test("does not test a trip that the count rules out", () => {
    expect(counting({ count: 2, while: (_, i) => tk.tensor([true, true]).take(i) })[2]).toBe(2);
  });

  test("traces its functions, and gives the body an int32 trip number", () => {
    let calls = 0;
    const { state } = tk.loop({
      init: { pair: [ints(0), ints(1)], total: ints(0) },
      count: 10,
      body: ({ pair: [a, b], total }, _, i) => {
        calls++;
        return { state: { total: total.add(i), pair: [b, a.add(b)] } };
      },
    });
    expect([calls, state.pair[0].item(), state.total.item(), state.total.dtype]).toEqual([1, 55, 45, "int32"]);
  });
});

onDevices("cond", () => {
  test("runs only the chosen branch, even one that uses no parameter", () => {
    const choose = (flag: tk.Tensor) =>
      tk.cond(
        flag,
        () => tk.ones([1]).take([5]),
        () => tk.tensor([2]),
      );
    expect(choose(tk.tensor(false)).toArray()).toEqual([2]);
    expect(tk.jit(choose)(tk.tensor(false)).toArray()).toEqual([2]);
  });

  test("lets a size depend on data", () => {
    const x = tk.tensor([1, -2, 3]);
    const part = (flag: boolean) =>
      tk.cond(
        flag,
        () => x.maskedSelect(x.greater(0)),
        () => x.maskedSelect(x.less(0)),
      );
    expect([part(true).toArray(), part(false).toArray()]).toEqual([[1, 3], [-2]]);
  });
});

describe("misuse of control flow", () => {
  const x = tk.zeros([2]);
  const step = (state: unknown) => () => tk.loop({ init: x, count: 1, body: () => ({ state: state as tk.Tensor }) });

  test.each<[() => unknown, string]>([
    [() => counting({}), "argument: loop: give at least one of count, while and over"],
    [step(tk.zeros([3])), "shape: loop: the state goes from float32[2] to float32[3]"],
    [step(ints([0, 0])), "dtype: loop: the state goes from float32[2] to int32[2]"],
    [step([x]), "shape: loop: state: expected the structure tensor, not [tensor]"],
    [() => counting({ count: 1, body: (h) => h as never }), "argument: loop: the body must return { state, emit"],
    [() => counting({ while: (h) => h }), "dtype: loop: while: the condition must be a bool scalar, not float32[]"],
    [() => counting({ count: x }), "shape: loop: count must have rank 0, not float32[2]"],
    [
      () => counting({ count: 1, collect: { sen: {} } as never }),
      'argument: loop: collect has "sen", but the body emits ["seen"]',
    ],
    [
      () =>
        tk.cond(
          x.less(1),
          () => x,
          () => x,
        ),
      "shape: cond: the condition must be a bool scalar, not bool[2]",
    ],
    [
      () =>
        tk.cond(
          true,
          () => x,
          () => tk.zeros([3]),
        ),
      "shape: cond: the branches differ, from float32[2] to float32[3]",
    ],
    [
      () =>
        tk.cond(
          true,
          () => x,
          () => x.less(1),
        ),
      "dtype: cond: the branches differ, from float32[2] to bool[2]",
    ],
  ])("%s", async (act, message) => expect(await refusal(act)).toContain(message));

  test("the kinds of output have their numbers", () => {
    expect([tk.LoopOutput.LastValue, tk.LoopOutput.Concatenate, tk.LoopOutput.Reverse]).toEqual([0, 1, 2]);
  });
});
