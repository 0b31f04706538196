/** The thread pool: helpers take real work, change no result, sleep when idle, and let the process end. */

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { backEndFor } from "../../../src/compile/cpu.ts";
import { FRAME, SCRATCH_BYTES, Status, WORD_BYTES } from "../../../src/image/frame.ts";
import { MIN_PARALLEL_COST, POOL } from "../../../src/image/thread-pool.ts";
import { field, readWord } from "../../../src/lower/cpu/frame.ts";
import { poolFunctions } from "../../../src/lower/cpu/pool.ts";
import * as ops from "../../../src/ops/index.ts";
import type { Host } from "../../../src/runtime/cpu/host.ts";
import { Words } from "../../../src/runtime/cpu/words.ts";
import { buildFunction } from "../../../src/ssa/builder.ts";
import { HOSTED_DEVICES, openHost } from "../../runtime/targets.ts";
import { compile } from "../../runtime/trial.ts";
import { type Expand, noise, weights } from "../../schedule/plans.ts";

const [THREADS, TASKS] = [3, 200];

/** A job whose tasks each count their own runs and note their thread, which is known by its scratch memory. */
function loadJob(host: Host) {
  const { target, emit } = backEndFor(host.target);
  const pool = poolFunctions(target);
  const kernel = buildFunction("mark", target, 4, (b, [frame, begin, end, scratch]) => {
    b.for(begin, end, 1, [], (task) => {
      const record = b.add(readWord(b, frame, FRAME.arguments), b.mul(task, 2 * WORD_BYTES));
      b.for(0, 200, 1, [], () => void b.atomic("add", "i32", field(record, 0), 1));
      b.store(target.word, field(record, 1), scratch);
    });
    return 0;
  });
  const run = buildFunction("run", target, 1, (b, [frame]) =>
    b.call(pool.launch, frame, b.functionAddress(kernel), TASKS, MIN_PARALLEL_COST),
  );
  const code = host.load(emit({ functions: [run, kernel, ...pool.functions], exports: [run] }));
  const blocks = [FRAME.size * WORD_BYTES, 2 * TASKS * WORD_BYTES, SCRATCH_BYTES].map(host.allocate);
  const [frame, records, scratch] = blocks;

  /** Runs every task once, and gives how many threads took part. */
  const launch = (threads: number): number => {
    for (const block of [frame, records]) block.bytes().fill(0);
    const [words, marks] = [frame, records].map((block) => new Words(block.bytes));
    words.set(FRAME.threads, code.recruit(threads));
    words.set(FRAME.fuel, 2 ** 31 - 1);
    words.set(FRAME.module, code.module);
    words.set(FRAME.pool, host.pool);
    words.set(FRAME.arguments, records.address);
    words.set(FRAME.scratch, scratch.address);
    expect(code.enter(frame.address)).toBe(Status.Running);
    const column = (word: number) => new Set(Array.from({ length: TASKS }, (_, task) => marks.get(2 * task + word)));
    expect([...column(0)]).toEqual([200]);
    return column(1).size;
  };
  return { launch, free: () => [code, ...blocks].map((each) => each.free()) };
}

/** A run never waits for a helper, so one may take a while to get a share. */
async function untilShared(launch: () => number): Promise<void> {
  while (launch() < 2) await sleep(1);
}

describe.each(HOSTED_DEVICES)("%s", (name) => {
  test("helpers share the work, follow it from module to module, and keep to a run's limit", async () => {
    const jobs = [0, 1].map(() => loadJob(openHost(name)));
    for (const { launch } of [...jobs, ...jobs]) await untilShared(() => launch(THREADS));
    for (let turn = 0; turn < 60; turn++) {
      const threads = 1 + (turn % THREADS);
      expect(jobs[turn % 2].launch(threads)).toBeLessThanOrEqual(threads);
    }
    for (const { free } of jobs) free();
  });

  test("idle helpers sleep, and wake for the next job", async () => {
    const host = openHost(name);
    const { launch, free } = loadJob(host);
    await untilShared(() => launch(THREADS));
    const sleepers = () => new Words(() => host.view(host.pool + POOL.sleepers * WORD_BYTES, WORD_BYTES)).get(0);
    await expect.poll(sleepers, { timeout: 30_000, interval: 5 }).toBe(THREADS - 1);
    await untilShared(() => launch(THREADS));
    free();
  });

  test("the number of threads changes no bit of a result", () => {
    const sums: Expand = (g, [x]) => {
      const rows = g.broadcast(g.cast(ops.mul(g, g.slice(x, [0, 0], [x.shape[0], 1]), 5), "int32"), x.shape);
      const scattered = g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, [x, rows, x]);
      const product = ops.matmul(g, g.conform(x, [x.shape[0], 256], String), weights(g, [256, 70]));
      return [product, ops.sum(g, x, [0, 1]), ops.sum(g, x, [0]), ops.softmax(g, x, 1), ...scattered];
    };
    const [program, inputs] = [compile(name, sums), [noise([301, 256])]];
    const run = (threads: number) => Buffer.concat(program.runSync(inputs, { threads }).map(({ bytes }) => bytes));
    const alone = run(1);
    for (const threads of [2, 3, 5, 2, 3, 5]) expect(run(threads).equals(alone), `${threads} threads`).toBe(true);
    program.dispose();
  });
});

test("a process with helpers idles without using the processor, and ends by itself", () => {
  const script = join(import.meta.dirname, "idle-process.ts");
  const output = execFileSync(process.execPath, ["--import", "tsx", script, ...HOSTED_DEVICES], {
    encoding: "utf8",
    timeout: 50_000,
  });
  expect(output.trim()).toBe("idle");
});
