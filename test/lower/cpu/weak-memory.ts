/**
 * Threads that run scalar SSA on memory with weak ordering.
 *
 * A word keeps every value that it has had, and a thread has a view: for each word, the oldest of those that it may still read. A
 * plain load gives any from there on. An atomic load gives the newest, and acquires the view that its writer released with it.
 */

import type { Atomic, Block, SsaFunction, Value } from "../../../src/ssa/ssa.ts";
import type { Random } from "../../random.ts";
import { onScalars } from "../../ssa/evaluate.ts";

type View = Map<number, number>;

/** It yields wherever another thread may come between. */
export type Steps<T = bigint> = Generator<void, T>;
export type Routine = (thread: Thread, ...args: bigint[]) => Steps;

export interface World {
  readonly random: Random;
  readonly words: Map<number, { value: bigint; released?: View }[]>;
  /** By address. */
  readonly routines: Map<bigint, Routine>;
  /** Whether an operation is atomic but orders nothing, as if the back end had left out its barrier. */
  isRelaxed(fn: SsaFunction, atomic: Atomic): boolean;
}

export class Thread {
  readonly view: View;

  constructor(
    readonly world: World,
    parent?: Thread,
  ) {
    this.view = new Map(parent?.view);
  }

  history(address: number) {
    if (!this.world.words.has(address)) this.world.words.set(address, [{ value: 0n }]);
    return this.world.words.get(address);
  }

  read(address: number): bigint {
    const history = this.history(address);
    this.view.set(address, this.world.random.integer(this.view.get(address) ?? 0, history.length - 1));
    return history[this.view.get(address)].value;
  }

  write(address: number, value: bigint | number): void {
    this.view.set(address, this.history(address).push({ value: BigInt(value) }) - 1);
  }

  atomic(action: Atomic["action"], address: number, [a, b]: bigint[], orders = true): bigint {
    const history = this.history(address);
    const { value, released } = history.at(-1);
    this.view.set(address, history.length - 1);
    if (orders && action !== "store") merge(this.view, released);
    if (action === "load" || (action === "compareExchange" && value !== a)) return value;
    this.write(address, action === "store" ? a : action === "add" ? value + a : b);
    // What an earlier write released passes through one that reads it.
    history.at(-1).released = merge(new Map(orders ? this.view : []), action === "store" ? undefined : released);
    return value;
  }

  *call(fn: SsaFunction, ...args: bigint[]): Steps {
    return yield* this.run(fn, fn.body, new Map(fn.parameters.map((parameter, i) => [parameter, args[i]])));
  }

  /** Gives what the function returns, if it does so within the block. */
  private *run(fn: SsaFunction, { instructions }: Block, values: Map<Value, bigint>): Steps<bigint | undefined> {
    const all = (sources: readonly Value[]) => sources.map((source) => values.get(source));
    const assign = (targets: readonly Value[], sources: readonly Value[]) => {
      for (const [i, value] of all(sources).entries()) values.set(targets[i], value);
    };
    for (const it of instructions) {
      const address = "address" in it ? Number(values.get(it.address.base)) + it.address.offset : undefined;
      if (address !== undefined) yield;
      let returned: bigint | undefined;
      if (it.kind === "constant") values.set(it.result, BigInt(it.value));
      else if (it.kind === "operation") values.set(it.result, onScalars(it, all(it.operands)));
      else if (it.kind === "load") values.set(it.result, this.read(address));
      else if (it.kind === "store") this.write(address, values.get(it.value));
      else if (it.kind === "atomic")
        values.set(it.result, this.atomic(it.action, address, all(it.operands), !this.world.isRelaxed(fn, it)));
      else if (it.kind === "return") returned = values.get(it.value);
      else if (it.kind === "call") {
        const { callee } = it;
        const args = all(it.operands);
        const steps =
          "id" in callee ? this.world.routines.get(values.get(callee))(this, ...args) : this.call(callee, ...args);
        values.set(it.result, yield* steps);
      } else if (it.kind === "if") {
        const arm = values.get(it.condition) ? it.whenTrue : it.whenFalse;
        returned = yield* this.run(fn, arm, values);
        assign(it.results, arm.yields);
      } else if (it.kind === "loop") {
        assign(it.parameters, it.initial);
        for (let again = it.enter ? values.get(it.enter) : 1n; again; assign(it.parameters, it.body.yields)) {
          returned = yield* this.run(fn, it.body, values);
          again = returned === undefined ? values.get(it.repeat) : 0n;
        }
        assign(it.results, it.parameters);
      } else if (it.kind !== "pause") throw new Error(`the model lacks ${it.kind}`);
      if (returned !== undefined) return returned;
    }
  }
}

function merge(into: View, from: View | undefined): View {
  for (const [address, index] of from ?? []) into.set(address, Math.max(index, into.get(address) ?? 0));
  return into;
}

/** Runs each to its end, in bursts of any length, so that one can fall far behind. False if `limit` steps are not enough. */
export function interleave(random: Random, threads: Steps<unknown>[], limit: number): boolean {
  const live = new Set(threads);
  for (let steps = 0; live.size > 0 && steps < limit; ) {
    const thread = random.pick([...live]);
    for (let burst = random.pick([1, 2, 5, 20, 80]); burst > 0 && live.has(thread); burst--, steps++) {
      if (thread.next().done) live.delete(thread);
    }
  }
  return live.size === 0;
}
