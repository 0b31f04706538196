/**
 * The thread pool's protocol, as generated code that every CPU target shares.
 *
 * The thread that drives a run posts a job: a kernel and its tasks, in one range for each thread. A thread works
 * through its own range, so that it meets the same rows in kernel after kernel and finds them in its cache, and then
 * takes from the others'. No thread is ever waited for unless it holds a task.
 */

import { FRAME, Status, WORD_BYTES } from "../../image/frame.ts";
import { HELPER, LINE, MIN_PARALLEL_COST, POOL } from "../../image/thread-pool.ts";
import { buildFunction, type SsaBuilder } from "../../ssa/builder.ts";
import type { SsaFunction, Target, Value } from "../../ssa/ssa.ts";
import { field, readWord, writeWord } from "./frame.ts";

/** In cycles: a thread claims at least this much work at a time. */
const MIN_CLAIM_COST = 3_000;
/** An abort waits for the tasks that have been posted, so of these a thread gets one beyond the fuel. */
const LONG_TASK_COST = 1e6;

export interface PoolFunctions {
  /** (frame, kernel, tasks, cost of each): runs as many of a kernel's tasks as there is fuel for. */
  readonly launch: SsaFunction;
  /** It, and those that it calls. */
  readonly functions: readonly SsaFunction[];
  /** (helper): serves jobs until one comes from another module, and returns that module. It calls only `drain`. */
  readonly serve: SsaFunction;
  readonly drain: SsaFunction;
}

const built = new WeakMap<Target, PoolFunctions>();

export function poolFunctions(target: Target): PoolFunctions {
  if (!built.has(target)) built.set(target, buildPool(target));
  return built.get(target) as PoolFunctions;
}

function buildPool(target: Target): PoolFunctions {
  const drain = buildFunction("drain", target, 4, buildDrain);
  const share = buildFunction("share", target, 5, (b, parameters) => buildShare(b, parameters, drain));
  const launch = buildFunction("launch", target, 4, (b, parameters) => buildLaunch(b, parameters, share));
  const serve = buildFunction("serve", target, 1, (b, [helper]) => buildServe(b, helper, drain));
  return { launch, functions: [drain, share, launch], serve, drain };
}

/** (pool): makes every helper return from `serve`, by naming a module that none is in. */
export const dismissal = (target: Target): SsaFunction =>
  buildFunction("dismiss", target, 1, (b, [pool]) => {
    writeWord(b, pool, POOL.module, -1);
    b.atomic("add", "i32", field(pool, POOL.epoch), 1);
    wake(b, pool);
    return 0;
  });

/** Makes the `CALL` at a word of a record. */
const callOut = (b: SsaBuilder, pool: Value, record: Value, word: number): void =>
  void b.call(readWord(b, pool, POOL.caller), b.add(record, word * WORD_BYTES));

function wake(b: SsaBuilder, pool: Value): void {
  if (b.target.waits) b.atomic("notify", "i32", field(pool, POOL.epoch));
  else callOut(b, pool, pool, POOL.wake);
}

/** Until the epoch is another, or sooner. */
function sleep(b: SsaBuilder, pool: Value, helper: Value, epoch: Value): void {
  if (b.target.waits) b.atomic("wait", "i32", field(pool, POOL.epoch), epoch);
  else {
    writeWord(b, readWord(b, helper, HELPER.expected), 0, b.extendUnsigned(epoch));
    callOut(b, pool, helper, HELPER.sleep);
  }
}

const rangeOf = (b: SsaBuilder, pool: Value, thread: Value): Value =>
  b.add(b.add(pool, POOL.ranges * WORD_BYTES), b.mul(thread, LINE * WORD_BYTES));

function buildLaunch(b: SsaBuilder, [frame, kernel, tasks, estimate]: readonly Value[], share: SsaFunction): number {
  const wide = (x: Value): Value => b.convert(x, "i64");
  const [first, fuel, threads] = [FRAME.progress, FRAME.fuel, FRAME.threads].map((word) => readWord(b, frame, word));
  const remaining = b.sub(tasks, first);
  b.if(b.le(remaining, 0), () => b.return(Status.Running));

  const cost = b.max(estimate, 1);
  const [count] = b.if(
    b.le(b.mul(wide(remaining), wide(cost)), wide(fuel)),
    () => [remaining],
    // Several tasks for each thread, even on little fuel, keep them all busy.
    () => [
      b.min(remaining, b.add(b.div(fuel, cost), b.mul(threads, b.select(b.lt(cost, LONG_TASK_COST), b.word(4), 1)))),
    ],
  );
  const [end, work] = [b.add(first, count), b.mul(wide(count), wide(cost))];
  const worthSharing = b.and(b.lt(1, b.min(threads, count)), b.le(MIN_PARALLEL_COST, work));
  const [shared] = b.if(
    worthSharing,
    () => [b.call(share, frame, kernel, first, end, b.add(b.div(MIN_CLAIM_COST, cost), 1))],
    () => [b.word(0)],
  );
  b.if(b.eq(shared, 0), () => void b.call(kernel, frame, first, end, readWord(b, frame, FRAME.scratch)));

  writeWord(b, frame, FRAME.fuel, b.max(b.sub(wide(fuel), work), 0));
  b.if(b.ne(readWord(b, frame, FRAME.fault), 0), () => b.return(Status.IndexError));
  writeWord(b, frame, FRAME.progress, b.select(b.lt(end, tasks), end, 0));
  b.if(b.lt(end, tasks), () => b.return(Status.OutOfFuel));
  return Status.Running;
}

/** Runs a range of tasks on the pool and returns 1, or returns 0 if another driver has it. */
function buildShare(b: SsaBuilder, [frame, kernel, first, end, grain]: readonly Value[], drain: SsaFunction): number {
  const pool = readWord(b, frame, FRAME.pool);
  b.if(b.ne(b.atomic("compareExchange", "i32", field(pool, POOL.lock), 0, 1), 0), () => b.return(0));
  const count = b.sub(end, first);
  const threads = b.min(readWord(b, frame, FRAME.threads), count);
  const epoch = b.add(b.load("i32", field(pool, POOL.epoch)), 1);
  for (const [word, value] of [
    [POOL.module, readWord(b, frame, FRAME.module)],
    [POOL.kernel, kernel],
    [POOL.frame, frame],
    [POOL.threads, threads],
    [POOL.grain, grain],
    [POOL.pending, count],
  ] as const) {
    writeWord(b, pool, word, value);
  }
  b.for(0, threads, 1, [first], (thread, [start]) => {
    const length = b.word(b.div(b.convert(b.sub(end, start), "i32"), b.convert(b.sub(threads, thread), "i32")));
    const range = rangeOf(b, pool, thread);
    writeWord(b, range, 1, b.add(start, length));
    b.atomic("store", "i64", field(range, 0), b.or(b.shl(b.convert(epoch, "i64"), 32), b.convert(length, "i64")));
    return [b.add(start, length)];
  });
  b.atomic("store", "i32", field(pool, POOL.epoch), epoch);
  b.if(b.ne(b.atomic("load", "i32", field(pool, POOL.sleepers)), 0), () => wake(b, pool));

  b.call(drain, pool, epoch, 0, readWord(b, frame, FRAME.scratch));
  const isBusy = (): Value => b.ne(b.atomic("load", "i32", field(pool, POOL.pending)), 0);
  const spin = (): { next: Value[]; repeat: Value } => {
    b.pause();
    return { next: [], repeat: isBusy() };
  };
  b.loop([], spin, isBusy());
  b.atomic("store", "i32", field(pool, POOL.lock), 0);
  return 1;
}

/**
 * Claims and runs tasks of one job until none is left. A ticket names its job, so a thread that comes late claims
 * nothing, and a claim keeps the job's fields from changing until it is finished.
 */
function buildDrain(b: SsaBuilder, [pool, epoch, number, scratch]: readonly Value[]): number {
  const threads = readWord(b, pool, POOL.threads);
  b.if(b.le(threads, number), () => b.return(0));
  b.for(number, b.add(number, threads), 1, [], (turn) => {
    const range = rangeOf(b, pool, b.select(b.lt(turn, threads), turn, b.sub(turn, threads)));
    b.loop([], () => {
      const ticket = b.atomic("load", "i64", field(range, 0));
      const unclaimed = b.word(b.convert(ticket, "i32"));
      const open = b.and(b.eq(b.convert(b.shr(ticket, 32), "i32"), b.convert(epoch, "i32")), b.lt(0, unclaimed));
      b.if(open, () => {
        // A quarter of what is left: few claims at first, and small ones at the end, where balance matters.
        const count = b.min(unclaimed, b.max(b.shr(unclaimed, 2), readWord(b, pool, POOL.grain)));
        const found = b.atomic(
          "compareExchange",
          "i64",
          field(range, 0),
          ticket,
          b.sub(ticket, b.convert(count, "i64")),
        );
        b.if(b.eq(found, ticket), () => {
          const first = b.sub(readWord(b, range, 1), unclaimed);
          b.call(readWord(b, pool, POOL.kernel), readWord(b, pool, POOL.frame), first, b.add(first, count), scratch);
          b.atomic("add", "i32", field(pool, POOL.pending), b.convert(b.sub(0, count), "i32"));
        });
      });
      return { next: [], repeat: open };
    });
  });
  return 0;
}

function buildServe(b: SsaBuilder, helper: Value, drain: SsaFunction): number {
  const pool = readWord(b, helper, HELPER.pool);
  const epochField = field(pool, POOL.epoch);
  b.loop([], () => {
    const epoch = b.atomic("load", "i32", epochField);
    const module = readWord(b, pool, POOL.module);
    b.if(b.ne(module, readWord(b, helper, HELPER.module)), () => b.return(module));
    b.call(drain, pool, epoch, readWord(b, helper, HELPER.number), readWord(b, helper, HELPER.scratch));

    const isStale = (): Value => b.eq(b.atomic("load", "i32", epochField), epoch);
    b.loop([readWord(b, helper, HELPER.spins)], ([spins]) => {
      b.pause();
      return { next: [b.sub(spins, 1)], repeat: b.and(isStale(), b.lt(0, spins)) };
    });
    b.if(isStale(), () => {
      b.atomic("add", "i32", field(pool, POOL.sleepers), 1);
      sleep(b, pool, helper, epoch);
      b.atomic("add", "i32", field(pool, POOL.sleepers), -1);
    });
    return { next: [], repeat: b.constant("bool", 1) };
  });
  return 0;
}
