/** Weights are prepared once and shared, and a device gives back all that a program took. */

import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { TensorkilnError } from "../../../src/error.ts";
import type { Builder } from "../../../src/graph/builder.ts";
import type { Value } from "../../../src/graph/graph.ts";
import { SCRATCH_BYTES } from "../../../src/image/frame.ts";
import * as ops from "../../../src/ops/index.ts";
import { systemClock } from "../../../src/runtime/clock.ts";
import { cpuDevice } from "../../../src/runtime/cpu/device.ts";
import type { Block } from "../../../src/runtime/cpu/host.ts";
import { OutOfMemory } from "../../../src/runtime/out-of-memory.ts";
import { Pacer, threadPacer } from "../../../src/runtime/pacing/pacer.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { type Expand, expectReferenceResults, noise, sourceOf, weights } from "../../schedule/plans.ts";
import { HOSTED_DEVICES, openHost } from "../targets.ts";

const ONE_THREAD = { threads: 1 };

/** A program on a device that records its blocks, and refuses the one whose number is `refuses`. */
function watched(name: string, expand: Expand, pacer = threadPacer) {
  const host = openHost(name);
  const ledger = {
    live: new Set<Block>(),
    count: 0,
    refuses: -1,
    refusal: new TensorkilnError("limit", "out of memory"),
  };
  const record =
    <T>(make: (argument: T) => Block) =>
    (argument: T): Block => {
      if (ledger.count++ === ledger.refuses) throw ledger.refusal;
      const block = make(argument);
      const free = (): void => {
        expect(ledger.live.delete(recorded), "a block is freed once").toBe(true);
        block.free();
      };
      const recorded = { ...block, free };
      ledger.live.add(recorded);
      return recorded;
    };
  const device = cpuDevice(
    {
      ...host,
      allocate: record(host.allocate),
      allocateResult: record(host.allocateResult),
      borrow: record(host.borrow),
    },
    pacer,
  );
  return { ledger, program: new Compiled({ declared: [[null, 96]], expand }, device) };
}

const MATRIX = noise([96, 384]);
const layer: Expand = (g, [x]) => [ops.matmul(g, x, g.constant(MATRIX))];

/** Residual layers on a constant, as a model's learned queries go through. Each doubles the paths to the first. */
const residuals =
  (depth: number): Expand =>
  (g, [x]) => {
    const product = (y: Value, seed: number) => ops.matmul(g, y, weights(g, [96, 96], seed));
    const step = (y: Value, i: number) => ops.add(g, y, g.unary("tanh", product(product(y, 2 * i), 2 * i + 1)));
    return [ops.add(g, x, [...Array(depth).keys()].reduce(step, weights(g, [50, 96])))];
  };

describe.each(HOSTED_DEVICES)("%s", (name) => {
  test("variants share one packed copy of the weights, and keep no other", () => {
    const { ledger, program } = watched(name, layer);
    const large = () =>
      [...ledger.live].filter(({ length }) => length >= MATRIX.bytes.length && length !== SCRATCH_BYTES);
    program.runSync([noise([5, 96])], ONE_THREAD);
    const packed = large();
    expect(packed).toHaveLength(1);
    program.runSync([noise([1, 96])], ONE_THREAD);
    expect(program.compilations).toBe(2);
    expect(large()).toEqual(packed);
    program.dispose();
  });

  test("each step of a computation on constants is done once", () => {
    const blocksFor = (depth: number) => {
      const { ledger, program } = watched(name, residuals(depth));
      program.runSync([noise([50, 96])], ONE_THREAD);
      program.dispose();
      return ledger.count;
    };
    expect(blocksFor(6)).toBeLessThanOrEqual(2 * blocksFor(3));
  });

  test.each([
    ["an abort", ({ controller }) => controller.abort("stop")],
    ["dispose", ({ program }) => program.dispose()],
    ["a synchronous run", ({ program }) => program.runSync([noise([5, 96])], ONE_THREAD)],
    ["the end of a program that shares weights", ({ sibling }) => sibling.dispose()],
  ])("a first run pauses between its stages, and %s at any pause does no harm", async (_, interfere) => {
    // Every stage seems long.
    let ticks = 0;
    const pacer = new Pacer({ ...systemClock, now: () => 100 * ticks++ });
    const expand: Expand = (g, [x]) => [...layer(g, [ops.matmul(g, x, weights(g, [96, 96]))]), ...layer(g, [x])];
    const { ledger, program } = watched(name, expand, pacer);
    const sibling = new Compiled({ declared: [[null, 96]], expand: layer }, program.device);
    const expected = program.runSync([noise([5, 96])], ONE_THREAD);
    let pauses = 0;
    for (let isLate = false; !isLate; pauses++) {
      program.dispose();
      sibling.runSync([noise([5, 96])], ONE_THREAD);
      const [x, controller] = [noise([5, 96]), new AbortController()];
      const running = program.run([x], { ...ONE_THREAD, signal: controller.signal }).catch((reason) => reason);
      x.bytes.fill(0xff);
      for (let turn = 0; turn < pauses; turn++) await setImmediate();
      isLate = (await Promise.race([running, "pending"])) !== "pending";
      interfere({ controller, program, sibling });
      expect([expected, controller.signal.reason]).toContainEqual(await running);
      for (const each of [program, sibling]) each.dispose();
      expect(ledger.live.size, `blocks left after pause ${pauses}`).toBe(0);
    }
    expect(pauses).toBeGreaterThan(6);
  });

  test("wherever memory runs out, nothing leaks and the next run works", () => {
    const growing: Expand = (g, inputs) => {
      const [y] = residuals(1)(g, inputs);
      const trips = g.loop({ state: [] }, (trip) => ({
        proceed: ops.less(g, trip, 3),
        state: [],
        emitted: [g.unary("neg", y)],
      }));
      return [ops.max(g, trips.collected[0], [0, 1])];
    };
    const { ledger, program } = watched(name, growing);
    const run = () => program.runSync([noise([50, 96])], ONE_THREAD);
    const expected = run();
    program.dispose();
    for (const failing of Array(ledger.count).keys()) {
      [ledger.count, ledger.refuses] = [0, failing];
      expect(run).toThrow("out of memory");
      expect(run()).toEqual(expected);
      program.dispose();
      expect(ledger.live.size, `blocks left after refusing block ${failing}`).toBe(0);
    }
  });

  test("wherever memory runs out for a moment, overlapping runs are tried again with the inputs they had", async () => {
    const masked: Expand = (g, [x]) => [g.unary("neg", ops.maskedSelect(g, x, ops.greater(g, x, 0)))];
    // Every run pauses as often as it can.
    let ticks = 0;
    const { ledger, program } = watched(name, masked, new Pacer({ ...systemClock, now: () => 100 * ticks++ }));
    const inputs = (rows: number) => [noise([rows, 96])];
    const expected = [2, 3].map((rows) => program.runSync(inputs(rows), ONE_THREAD));
    const run = (rows: number) => {
      const [x] = inputs(rows);
      const running = program.run([x], ONE_THREAD);
      x.bytes.fill(0xff);
      return running;
    };
    ledger.refusal = new OutOfMemory("for a moment");
    for (let failing = 0; failing === 0 || ledger.count >= failing; failing++) {
      [ledger.count, ledger.refuses] = [0, failing];
      expect(await Promise.all([run(2), run(3)])).toEqual(expected);
    }
    expect(ledger.refuses).toBeGreaterThan(3);
    program.dispose();
    expect(ledger.live.size).toBe(0);
  });
});

test.each<[string, (g: Builder) => Value]>([
  [
    "equal kernels on different constants",
    (g) =>
      ops.sub(
        g,
        ...([1, 2].map((seed) => ops.matmul(g, weights(g, [70, 70], seed), weights(g, [70, 70]))) as [Value, Value]),
      ),
  ],
  [
    "a concatenation of a part and of what is computed from it",
    (g) => {
      const product = (y: Value) => ops.softmax(g, ops.matmul(g, y, weights(g, [70, 70])), 1);
      const part = product(weights(g, [70, 70], 3));
      return g.emit({ kind: "concat", axis: 0 }, [part, product(product(part))])[0];
    },
  ],
])("at load, %s come out right", (_, build) => {
  const inputs = [noise([70])];
  expectReferenceResults(
    sourceOf((g, [x]) => [ops.mul(g, x, build(g))], inputs),
    inputs,
    1e-3,
  );
});
