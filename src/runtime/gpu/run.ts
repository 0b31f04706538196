/**
 * One run of a plan on a GPU. The host keeps the symbols and follows the control flow, so a counted loop is only more
 * commands. It waits for the GPU where a symbol comes from data, for a routine, and at the end.
 */

import { runRoutine } from "../../backends/reference/routines.ts";
import { TensorkilnError } from "../../error.ts";
import { failedCheck, holds } from "../../graph/condition.ts";
import { countOf, elementsOf, fetchDataSync, type TensorData, type TensorHandle } from "../../graph/data.ts";
import { bytesOf } from "../../graph/dtype.ts";
import { sizeFromData } from "../../graph/limits.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { Dense, PlanBuffer, RoutineStep, Step } from "../../image/plan.ts";
import { CLOCK_WORDS, STATUS, STATUS_WORDS } from "../../image/status.ts";

import type { Call } from "../device.ts";
import type { Account } from "../ledger.ts";
import { badIndex, sizesBoundBy } from "../steps.ts";
import type { Readback } from "./gpu.ts";
import type { LoadedImage, Surroundings } from "./loaded.ts";
import { GpuMemory, tensorOn } from "./memory.ts";
import type { Lease } from "./pool.ts";
import { type Sink, Stream } from "./stream.ts";

/**
 * It yields what it must read, and is resumed with the bytes. An empty list asks that the GPU catch up, and no list only
 * offers a pause. It has no command waiting to be submitted then, and may be dropped.
 */
export type Waiting<T> = Generator<Readback[] | void, T, Uint8Array[]>;

/** A result this small comes back with the status, since it is likely to be looked at. */
const MAX_EAGER_BYTES = 1024;
/** A long loop lets the GPU catch up this often, which bounds the queue and the wait for an abort. */
const STEPS_BETWEEN_PAUSES = 1024;

export interface Instruments {
  readonly sink?: Sink;
  readonly clocked?: boolean;
}

export class Run {
  /** The status buffer as it was last read. */
  statusWords: Uint32Array = new Uint32Array();
  /** The outcomes of the runs that made the inputs, where nobody has waited for them. */
  readonly inherited: Promise<unknown>[] = [];
  readonly account: Account;
  private readonly loaded: LoadedImage;
  private readonly wanted: Call["wanted"];
  private readonly around: Surroundings;
  private readonly symbols: Map<string, number> = new Map();
  private readonly leases: Map<PlanBuffer, Lease> = new Map();
  private status: Lease | undefined;
  private steps = 0;

  /** Call `end` afterward, whatever happens. */
  constructor(loaded: LoadedImage, { memoryLimit, wanted }: Call, { sink, clocked = false }: Instruments = {}) {
    this.loaded = loaded;
    this.wanted = wanted;
    this.account = loaded.machine.ledger.open(memoryLimit);
    this.around = {
      stream: new Stream(loaded.machine, sink),
      symbols: this.symbols,
      clocked,
      leaseOf: (buffer) => this.leaseOf(buffer),
      status: () => this.openStatus(),
    };
    loaded.hold();
  }

  /** Takes the inputs, after which the caller may change them. */
  start({ inputs, bindings }: Call): void {
    const { buffers, donated } = this.loaded.image;
    this.account.expect(this.loaded.needs(bindings));
    for (const [name, value] of bindings) this.symbols.set(name, value);
    for (const buffer of buffers) {
      const { storage } = buffer;
      if (storage.kind === "input") this.bringIn(buffer, inputs[storage.position], donated.includes(storage.position));
    }
    this.around.stream.flush();
  }

  /** Makes all the run's commands. */
  *submit(): Waiting<void> {
    for (const [buffer, { block }] of yield* this.loaded.loadWeights(this.around))
      this.leases.set(buffer, block.hold());
    yield* this.block(this.loaded.image.plan.steps);
    this.around.stream.flush();
    // The GPU takes its work in order, so the next run can queue behind this one and use the same buffers.
    const results = new Set(this.loaded.image.plan.outputs.map(({ buffer }) => buffer));
    for (const buffer of this.leases.keys()) if (!results.has(buffer)) this.release(buffer);
    this.account.close();
  }

  /** Waits for the run to end, and throws its error if it has one. */
  *results(): Waiting<TensorHandle[]> {
    const { outputs } = this.loaded.image.plan;
    const eager = outputs.filter((output, i) => this.wanted?.[i] ?? this.bytesIn(output) <= MAX_EAGER_BYTES);
    const fetched = yield* this.read(eager);
    return outputs.map((output) => this.result(output, { bytes: fetched[eager.indexOf(output)]?.bytes }));
  }

  /** The results of a run that may not have ended. Its error goes with them. */
  pendingResults(): TensorHandle[] {
    const { machine, image } = this.loaded;
    const own = this.status && machine.gpu.read(this.statusReadback()).then(([bytes]) => this.checkStatus(bytes));
    const outcome = own || this.inherited.length > 0 ? Promise.all([...this.inherited, own]).then(() => {}) : undefined;
    // It is reported when a result is read, and not at all if none is.
    outcome?.catch(() => {});
    return image.plan.outputs.map((output) => this.result(output, { outcome }));
  }

  /** Commands that a failed run has not submitted are dropped. */
  end(): void {
    for (const lease of this.leases.values()) lease.free();
    this.status?.free();
    this.account.close();
    this.loaded.machine.pool.age();
    this.loaded.release();
  }

  private bringIn(buffer: PlanBuffer, input: TensorHandle, isDonated: boolean): void {
    const { remote } = input;
    const memory = remote instanceof GpuMemory && remote.machine === this.loaded.machine ? remote : undefined;
    const borrowed = memory?.borrow();
    if (!memory || !borrowed) {
      this.around.stream.write(this.leaseOf(buffer), fetchDataSync(input).bytes);
      return;
    }
    this.leases.set(buffer, borrowed);
    if (memory.outcome) this.inherited.push(memory.outcome);
    if (!isDonated) return;
    memory.dispose();
    // Another input or another run is still reading it.
    if (borrowed.isShared) this.replace(buffer, memory.length, memory.length);
  }

  private *block(steps: readonly Step[]): Waiting<void> {
    const { machine, releases } = this.loaded;
    for (const step of steps) {
      const { compilations } = machine;
      if (step.kind === "launch") this.loaded.dispatch(step, this.around);
      else yield* this.control(step);
      for (const buffer of releases.get(step) ?? []) this.release(buffer);
      // A driver takes milliseconds to compile a pipeline, and the event loop should not wait for a hundred.
      const isAhead = ++this.steps % STEPS_BETWEEN_PAUSES === 0;
      if (!isAhead && machine.compilations === compilations) continue;
      this.around.stream.flush();
      yield isAhead ? [] : undefined;
    }
  }

  private *control(step: Exclude<Step, { kind: "launch" }>): Waiting<void> {
    const { symbols } = this;
    switch (step.kind) {
      case "check":
        if (holds(step.condition, symbols)) return;
        // A bad index is the earlier error, and may be the cause.
        yield* this.read([]);
        throw failedCheck(step.message, step.condition, this.evaluate);
      case "assign":
        for (const [i, value] of step.sizes.map(this.evaluate).entries()) symbols.set(step.symbols[i], value);
        return;
      case "read": {
        const [scalar] = yield* this.read([{ buffer: step.buffer, shape: [] }]);
        symbols.set(step.symbol, sizeFromData(elementsOf(scalar)[0]));
        return;
      }
      case "reserve": {
        const bytes = this.evaluate(step.length) * bytesOf(step.buffer.dtype);
        while (!this.account.mayAdd(bytes - this.capacityOf(step.buffer))) {
          this.around.stream.flush();
          yield;
        }
        return this.reserve(step.buffer, bytes, step.keep);
      }
      case "swap": {
        const [current, next] = [this.leaseOf(step.current), this.leaseOf(step.next)];
        this.leases.set(step.current, next).set(step.next, current);
        return;
      }
      case "routine":
        return yield* this.routine(step);
      case "branch":
        return yield* this.block(holds(step.condition, symbols) ? step.whenTrue : step.whenFalse);
      case "while":
        while (holds(step.condition, symbols)) yield* this.block(step.body);
    }
  }

  private *routine(step: RoutineStep): Waiting<void> {
    const results = runRoutine(step.routine, yield* this.read(step.inputs));
    for (const [name, size] of sizesBoundBy(step, results)) this.symbols.set(name, size);
    for (const [i, { buffer }] of step.outputs.entries()) {
      if (buffer.storage.kind === "growing") this.reserve(buffer, results[i].bytes.length, false);
      this.around.stream.write(this.leaseOf(buffer), results[i].bytes);
    }
  }

  /** What was computed after a bad index means nothing, so the status comes along with every read. */
  private *read(tensors: readonly Dense[]): Waiting<TensorData[]> {
    const readbacks = tensors.map((tensor) => ({
      buffer: this.leaseOf(tensor.buffer).buffer,
      bytes: this.bytesIn(tensor),
    }));
    this.around.stream.flush();
    const fetched = yield [...readbacks, ...this.statusReadback()];
    if (this.status) this.checkStatus(fetched[tensors.length]);
    return tensors.map(({ buffer, shape }, i) => ({
      dtype: buffer.dtype,
      shape: shape.map(this.evaluate),
      bytes: fetched[i],
    }));
  }

  private get statusBytes(): number {
    return 4 * (STATUS_WORDS + (this.around.clocked ? CLOCK_WORDS * this.loaded.image.launches.length : 0));
  }

  private openStatus(): Lease {
    if (this.status) return this.status;
    this.status = this.take(this.statusBytes);
    this.around.stream.clear(this.status);
    return this.status;
  }

  private statusReadback(): Readback[] {
    return this.status ? [{ buffer: this.status.buffer, bytes: this.statusBytes }] : [];
  }

  private checkStatus(bytes: Uint8Array): void {
    const words = new Uint32Array(bytes.slice().buffer);
    this.statusWords = words;
    if (words[STATUS.loopCut] !== 0) {
      const { description } = this.loaded.machine.gpu;
      throw new TensorkilnError("limit", `${description} cannot run a loop this long; a newer driver can`);
    }
    if (words[STATUS.failed] === 0) return;
    const bits = (BigInt(words[STATUS.indexHigh]) << 32n) | BigInt(words[STATUS.indexLow]);
    throw badIndex(this.loaded.image.launches[words[STATUS.launch]], words[STATUS.position], bits, words[STATUS.size]);
  }

  private result(output: Dense, contents: { bytes?: Uint8Array; outcome?: Promise<unknown> }): TensorHandle {
    const { buffer, shape } = output;
    const lease = this.leaseOf(buffer).hold();
    return tensorOn(this.loaded.machine, buffer.dtype, shape.map(this.evaluate), { lease, ...contents });
  }

  /** A buffer gets its memory when it is first used. A growing one is empty until it is reserved. */
  private leaseOf(buffer: PlanBuffer): Lease {
    const bytes = (): number =>
      buffer.storage.kind === "growing" ? 0 : this.bytesIn({ buffer, shape: [buffer.length] });
    return this.leases.get(buffer) ?? this.replace(buffer, bytes(), 0);
  }

  private release(buffer: PlanBuffer): void {
    this.leases.get(buffer)?.free();
    this.leases.delete(buffer);
  }

  private capacityOf(buffer: PlanBuffer): number {
    return this.leases.get(buffer)?.buffer.bytes ?? 0;
  }

  private reserve(buffer: PlanBuffer, bytes: number, keep: boolean): void {
    const capacity = this.capacityOf(buffer);
    if (bytes <= capacity) return;
    const room = Math.min(this.account.roomFor(capacity, bytes), this.loaded.machine.pool.maxBytes);
    const lease = this.replace(buffer, Math.max(bytes, room), keep ? capacity : 0);
    this.account.add(lease.buffer.bytes - capacity);
  }

  /** Gives a buffer new memory, that starts with `kept` bytes of the old. */
  private replace(buffer: PlanBuffer, bytes: number, kept: number): Lease {
    const [old, lease] = [this.leases.get(buffer), this.take(bytes)];
    this.leases.set(buffer, lease);
    if (old) this.around.stream.copy(lease, old, kept);
    old?.free();
    return lease;
  }

  private take(bytes: number): Lease {
    return this.loaded.machine.pool.take(bytes, this.around.stream.flush);
  }

  private bytesIn({ buffer, shape }: Dense): number {
    return countOf(shape.map(this.evaluate)) * bytesOf(buffer.dtype);
  }

  private readonly evaluate = (size: Size): number => sz.evaluateWith(size, ({ key }) => this.symbols.get(key) ?? 0);
}
