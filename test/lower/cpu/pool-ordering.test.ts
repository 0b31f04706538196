/** The pool's own SSA under weak memory order, which neither x86 nor an emulator on it would ever show. */

import assert from "node:assert/strict";
import { expect, test } from "vitest";
import { NEON } from "../../../src/backends/arm64/arm64.ts";
import { FRAME, WORD_BYTES } from "../../../src/image/frame.ts";
import { HELPER, POOL } from "../../../src/image/thread-pool.ts";
import { dismissal, poolFunctions } from "../../../src/lower/cpu/pool.ts";
import { Random } from "../../random.ts";
import { interleave, type Steps, Thread, type World } from "./weak-memory.ts";

const { launch, serve } = poolFunctions(NEON);
const dismiss = dismissal(NEON);

const [POOL_BASE, HELPERS, FRAMES] = [0x1000, [0x10000, 0x20000], [0x30000, 0x40000]];
/** Words after a frame or a helper. */
const [INPUTS, OUTPUTS, EXPECTED] = [100, 200, 100];
const [CALLER, KERNEL, JOBS] = [1n, 2n, 3];
const at = (base: number | bigint, word: number | bigint) => Number(base) + Number(word) * WORD_BYTES;

/** Two drivers post jobs from two modules to two helpers. A task copies a word, which its driver wrote and will read. */
function play(seed: number, isRelaxed: World["isRelaxed"] = () => false): void {
  const random = new Random(seed);
  const asleep = new Set<Thread>();

  function* kernel(thread: Thread, frame: bigint, first: bigint, end: bigint): Steps {
    for (let task = first; task < end; task++) {
      yield;
      thread.write(at(frame, OUTPUTS + Number(task)), thread.read(at(frame, INPUTS + Number(task))));
    }
    return 0n;
  }

  /** A futex, which orders nothing else. */
  function* callOut(thread: Thread, call: bigint): Steps {
    yield;
    const expected = () => thread.read(at(call, EXPECTED - HELPER.sleep));
    if (Number(call) === at(POOL_BASE, POOL.wake)) asleep.clear();
    else if (thread.atomic("load", at(POOL_BASE, POOL.epoch), [], false) === expected()) asleep.add(thread);
    while (asleep.has(thread)) yield;
    return 0n;
  }

  const world: World = {
    random,
    words: new Map(),
    routines: new Map([
      [CALLER, callOut],
      [KERNEL, kernel],
    ]),
    isRelaxed,
  };
  const main = new Thread(world);
  main.write(at(POOL_BASE, POOL.caller), CALLER);

  function* help(helper: number, number: number): Steps<void> {
    const thread = new Thread(world, main);
    const words = { pool: POOL_BASE, number, spins: random.integer(0, 3), expected: at(helper, EXPECTED) };
    for (const [name, value] of Object.entries(words)) thread.write(at(helper, HELPER[name]), value);
    for (let module = 0n; module !== -1n; module = yield* thread.call(serve, BigInt(helper))) {
      thread.write(at(helper, HELPER.module), module);
    }
  }

  let driving = FRAMES.length;
  function* drive(frame: number, module: number): Steps<void> {
    const thread = new Thread(world, main);
    for (let job = 1; job <= JOBS; job++) {
      const tasks = [...Array(random.integer(2, 6)).keys()];
      const words = { pool: POOL_BASE, module, threads: random.integer(2, 3), fuel: 1e9 };
      for (const [name, value] of Object.entries(words)) thread.write(at(frame, FRAME[name]), value);
      const written = tasks.map((task) => thread.history(at(frame, OUTPUTS + task)).length);
      for (const task of tasks) thread.write(at(frame, INPUTS + task), job);
      yield* thread.call(launch, BigInt(frame), KERNEL, BigInt(tasks.length), 100_000n);
      for (const task of tasks) {
        assert.equal(thread.read(at(frame, OUTPUTS + task)), BigInt(job), "a stale value");
        assert.equal(thread.history(at(frame, OUTPUTS + task)).length, written[task] + 1, "a task ran twice");
      }
    }
    if (--driving === 0) yield* thread.call(dismiss, BigInt(POOL_BASE));
  }

  const threads = [
    ...HELPERS.map((helper, i) => help(helper, i + 1)),
    ...FRAMES.map((frame, i) => drive(frame, i + 1)),
  ];
  assert(interleave(random, threads, 50_000), "a thread never ended");
  assert(
    main.history(at(POOL_BASE, POOL.epoch)).every(({ value }, i) => value === BigInt(i)),
    "two jobs had one epoch",
  );
}

const SEEDS = [...Array(process.env.EXHAUSTIVE ? 20_000 : 400).keys()];

test("every task runs once, sees its inputs and is seen, and every helper wakes", { timeout: 120_000 }, () => {
  for (const seed of SEEDS) expect(() => play(seed), `seed ${seed}`).not.toThrow();
});

// A job reaches a helper by its epoch and again by its ticket, so those two go together.
test.each([
  ["posting a job", "share store", (word) => word !== POOL.lock],
  ["taking a job", "serve load, drain load, drain compareExchange", () => true],
  ["finishing a task", "drain add", () => true],
  ["waiting for tasks", "share load", (word) => word === POOL.pending],
  ["locking the pool", "share compareExchange", () => true],
  ["unlocking it", "share store", (word) => word === POOL.lock],
])("the model finds a fault when %s orders nothing", (_, operations, isWord) => {
  const isRelaxed = ({ name }, { action, address }) =>
    operations.includes(`${name} ${action}`) && isWord(address.offset / WORD_BYTES);
  expect(() => {
    for (const seed of SEEDS) play(seed, isRelaxed);
  }).toThrow();
});
