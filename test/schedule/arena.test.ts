/** Buffers share the arena, but never while both hold something. */

import { expect, test } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import type { Value } from "../../src/graph/graph.ts";
import * as sz from "../../src/graph/size.ts";
import { ALIGNMENT, bytesIn, findLifetimes, layOutArena } from "../../src/image/arena.ts";
import { findLateArenas } from "../../src/image/late-arenas.ts";
import * as ops from "../../src/ops/index.ts";
import type { Launch, PlanBuffer, Step } from "../../src/schedule/plan.ts";
import { Random } from "../random.ts";
import { type Expand, expectReferenceResults, graphOf, noise, planOf, sourceOf, weights } from "./plans.ts";

const NO_SYMBOLS = new Map<string, number>();
const condition = { relation: ">=", size: 0 } as const;

/** Launches without kernels, loops with state and branches. Only what is written on every path is read. */
function randomSteps(random: Random, readable: PlanBuffer[], depth: number): Step[] {
  const fresh = (length = random.integer(0, 200)): PlanBuffer => ({
    dtype: "uint8",
    length,
    storage: { kind: "arena" },
  });
  const write = (target: PlanBuffer, from: readonly PlanBuffer[]) =>
    ({ kind: "launch", buffers: [target, ...random.shuffled(from.slice(-6)).slice(0, 2)] }) as unknown as Launch;
  const inner = (target: PlanBuffer): Step[] => {
    const visible = [...readable];
    return [...randomSteps(random, visible, depth + 1), write(target, visible)];
  };
  return Array.from({ length: random.integer(1, 6) }).flatMap((): Step[] => {
    const result = fresh();
    const kind = depth < 3 ? random.pick(["launch", "launch", "while", "branch"]) : "launch";
    const steps: Step[] = [
      kind === "branch"
        ? { kind, condition, whenTrue: inner(result), whenFalse: inner(result) }
        : write(result, readable),
    ];
    readable.push(result);
    if (kind !== "while") return steps;
    const next = fresh(result.length as number);
    return [...steps, { kind, condition, body: [...inner(next), { kind: "swap", current: result, next }] }];
  });
}

test("in random plans, every read finds what was last written to its buffer", () => {
  for (let seed = 0; seed < 100; seed++) {
    const random = new Random(seed);
    const steps = randomSteps(random, [], 0);
    const lifetimes = findLifetimes({ steps });
    const { bytes, offsets } = layOutArena(lifetimes, NO_SYMBOLS);
    expect(offsets.filter((offset) => offset % ALIGNMENT !== 0)).toEqual([]);

    const memory = new Int32Array(bytes);
    const states = new Map(lifetimes.map(({ buffer }, i) => [buffer, { offset: offsets[i], mark: 0 }]));
    const stateOf = (buffer: PlanBuffer) => states.get(buffer) as { offset: number; mark: number };
    const contents = (buffer: PlanBuffer) =>
      memory.subarray(stateOf(buffer).offset).subarray(0, bytesIn(buffer, NO_SYMBOLS));
    const isIntact = (buffer: PlanBuffer) =>
      contents(buffer).length === buffer.length && contents(buffer).every((mark) => mark === stateOf(buffer).mark);
    let [writes, damaged] = [0, 0];
    const run = (step: Step): void => {
      if (step.kind === "launch") {
        // A kernel may write before it has read everything.
        const [target, ...sources] = step.buffers;
        stateOf(target).mark = ++writes;
        contents(target).fill(writes);
        damaged += sources.filter((source) => !isIntact(source)).length;
      } else if (step.kind === "swap") {
        const [current, next] = [stateOf(step.current), stateOf(step.next)];
        states.set(step.current, next).set(step.next, current);
      } else if (step.kind === "branch") (random.chance(0.5) ? step.whenTrue : step.whenFalse).forEach(run);
      else if (step.kind === "while") for (let trips = random.integer(0, 3); trips > 0; trips--) step.body.forEach(run);
    };
    steps.forEach(run);
    expect(damaged, `plan ${seed}`).toBe(0);
  }
});

test("the arena of a chain of layers does not grow with its depth", () => {
  const arenaBytes = (depth: number) => {
    const chain: Expand = (g, [x]) => [
      [...Array(depth).keys()].reduce((y, i) => ops.matmul(g, y, weights(g, [64, 64], i)), x),
    ];
    return layOutArena(findLifetimes(planOf(graphOf(chain, [noise([20, 64])]), AVX2)), NO_SYMBOLS).bytes;
  };
  expect(arenaBytes(4)).toBeGreaterThanOrEqual(2 * 20 * 64 * 4);
  expect(arenaBytes(12)).toBe(arenaBytes(4));
});

test("nor does the memory of layers whose size depends on data", () => {
  const inputs = [noise([20, 64]), noise([20], 2)];
  const chain =
    (depth: number): Expand =>
    (g, [x, scores]) => {
      const rows = ops.indexSelect(g, x, 0, ops.flatNonzero(g, ops.less(g, scores, 1)));
      const layer = (y: Value, i: number) => ops.mul(g, ops.matmul(g, y, weights(g, [64, 64], i)), 1 / 64);
      return [[...Array(depth).keys()].reduce(layer, rows)];
    };
  const lateBytes = (depth: number) => {
    const arenas = [...new Set(findLateArenas(planOf(graphOf(chain(depth), inputs), AVX2)).values())];
    const { lifetimes } = arenas[arenas.length - 1];
    expect(lifetimes.length).toBeGreaterThanOrEqual(depth);
    const names = lifetimes.flatMap(({ buffer }) => sz.namesOf(buffer.length));
    return layOutArena(lifetimes, new Map(names.map((name) => [name, 16]))).bytes;
  };
  expect(lateBytes(12)).toBe(lateBytes(4));
  expectReferenceResults(sourceOf(chain(5), inputs), inputs, 1e-5);
});
