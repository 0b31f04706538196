/** One run of a plan: it fills the frame, does what the generated code hands back, and collects the results. */

import { runRoutine } from "../../backends/reference/routines.ts";
import { invariant, present, type TensorkilnError } from "../../error.ts";
import { failedCheck, relates } from "../../graph/condition.ts";
import { byteLengthOf, countOf, elementsOf, fetchDataSync, type TensorData } from "../../graph/data.ts";
import { bytesOf } from "../../graph/dtype.ts";
import { MAX_SYMBOL, overLimit, sizeFromData } from "../../graph/limits.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { aligned, bytesIn, layOutArena, NO_ARENA } from "../../image/arena.ts";
import { FRAME, Status } from "../../image/frame.ts";
import type { ImageLaunch } from "../../image/image.ts";
import type { LateArena } from "../../image/late-arenas.ts";
import type { Dense, PlanBuffer, RoutineStep, Step } from "../../image/plan.ts";
import type { Call, GrowingInput } from "../device.ts";
import { type Account, KEPT_BYTES } from "../ledger.ts";
import { copyBytes } from "../out-of-memory.ts";
import { badIndex, sizesBoundBy } from "../steps.ts";
import type { Block } from "./host.ts";
import type { LoadedImage, Sizing } from "./loaded.ts";
import type { Words } from "./words.ts";
import type { Workspace } from "./workspace.ts";

const tooLong = (): TensorkilnError => overLimit("sizes that depend on data multiply to too long a loop", MAX_SYMBOL);

export class Run {
  /** Whether any of its code has run. */
  hasAdvanced = false;
  private readonly loaded: LoadedImage;
  private readonly account: Account;
  private readonly workspace: Workspace;
  /** Of the inputs, the outputs, and under guard pages the arena's buffers. */
  private readonly blocks: Map<PlanBuffer, Block> = new Map();
  private readonly growing: Map<PlanBuffer, GrowingInput> = new Map();
  /** By address, since swaps move them from buffer to buffer. */
  private readonly grown: Map<number, Block> = new Map();
  /** Of the largest late arena so far. */
  private lateBytes = 0;

  /** The account expects the run's sizing already. Call `end` afterward, whatever happens. */
  constructor(loaded: LoadedImage, account: Account) {
    this.loaded = loaded;
    this.account = account;
    this.workspace = loaded.machine.takeWorkspace();
  }

  start({ inputs, bindings, threads, growing }: Call, sizing: Sizing): void {
    const { loaded, workspace } = this;
    const { host, mirrors } = loaded.machine;
    loaded.startFrame(workspace, host.guardsBuffers ? NO_ARENA : sizing.arena, loaded.recruit(sizing, threads));
    for (const [name, word] of loaded.image.frame.symbols) workspace.words.set(word, bindings.get(name) ?? 0);
    const guarded = host.guardsBuffers ? loaded.image.lifetimes.map(({ buffer }) => buffer) : [];
    for (const buffer of loaded.ends.concat(guarded)) {
      const { storage } = buffer;
      if (storage.kind !== "input") {
        this.place(buffer, host.allocateResult(bytesIn(buffer, bindings)));
        continue;
      }
      const input = growing?.get(storage.position);
      if (input) this.growing.set(buffer, input);
      this.place(buffer, (input && mirrors.take(input)) ?? host.borrow(fetchDataSync(inputs[storage.position]).bytes));
    }
  }

  get threads(): number {
    return this.words.get(FRAME.threads);
  }

  /** Runs for about `fuel` cycles, and says whether the run is done. */
  advance(fuel: number): boolean {
    this.refuel(fuel);
    return this.respond(this.loaded.code.enter(this.workspace.frame.address));
  }

  /** Advances for a slice on another thread, where the host has one. An urgent slice is a short one. */
  advanceElsewhere(fuel: number, isUrgent: boolean): Promise<boolean> {
    const { code, machine } = this.loaded;
    this.refuel(fuel);
    const slice = present(code.enterElsewhere, "other thread")(this.workspace.frame.address);
    if (isUrgent) machine.host.hurry?.();
    return slice.then((status) => this.respond(status));
  }

  /** Makes `advance` stop after each step, and gives the number of the next. */
  singleStep(): number {
    this.words.set(FRAME.stepping, 1);
    return this.words.get(FRAME.step);
  }

  /** Stops using the caller's memory, which the caller may change once control returns to it. */
  copyInputs(): void {
    const { machine, image } = this.loaded;
    const borrowed = [...this.blocks].filter(
      ([buffer, block]) => buffer.storage.kind === "input" && block.isInPlace && !this.growing.has(buffer),
    );
    const staging = this.workspace.stage(borrowed.reduce((total, [, { length }]) => total + aligned(length), 0));
    let end = 0;
    const staged = (length: number): Block => {
      const address = staging.address + end;
      end += aligned(length);
      return { address, length, bytes: () => machine.host.view(address, length), free: () => {} };
    };
    for (const [buffer, block] of borrowed) {
      const becomesResult = image.plan.outputs.some((output) => output.buffer === buffer);
      const copy = becomesResult ? machine.host.allocateResult(block.length) : staged(block.length);
      copy.bytes().set(block.bytes());
      block.free();
      this.place(buffer, copy);
    }
  }

  /** A view of an input in the device's memory, if the plan reads it. */
  input(position: number): Uint8Array | undefined {
    const found = [...this.blocks].find(([{ storage }]) => storage.kind === "input" && storage.position === position);
    return found?.[1].bytes();
  }

  results(): TensorData[] {
    const results = this.loaded.image.plan.outputs.map((output) => {
      const block = this.blocks.get(output.buffer);
      const { dtype } = output.buffer;
      const shape = this.shapeOf(output);
      const bytes = block
        ? (this.growing.get(output.buffer)?.bytes ?? this.loaded.machine.host.keep(block, byteLengthOf(dtype, shape)))
        : copyBytes(this.read(output).bytes);
      return { dtype, shape, bytes };
    });
    this.updateGrowing();
    return results;
  }

  /** Brings up to date the growing inputs that the run had copies of, and leaves those copies with the device. */
  private updateGrowing(): void {
    const copies = new Map<GrowingInput, Block>();
    for (const [buffer, input] of this.growing) {
      const block = present(this.blocks.get(buffer), "block");
      if (block.isInPlace) continue;
      input.update(block.bytes());
      copies.set(input, block);
      this.blocks.delete(buffer);
    }
    if (copies.size > 0) this.loaded.machine.mirrors.keep(copies);
  }

  end(): void {
    for (const block of [...this.blocks.values(), ...this.grown.values()]) block.free();
    this.loaded.machine.returnWorkspace(this.workspace);
  }

  private get words(): Words {
    return this.workspace.words;
  }

  private refuel(fuel: number): void {
    this.hasAdvanced = true;
    this.words.set(FRAME.fuel, fuel);
  }

  private respond(status: Status): boolean {
    if (status === Status.Done || status === Status.OutOfFuel) return status === Status.Done;
    const { step, next } = this.loaded.image.steps[this.words.get(FRAME.step)];
    if (step.kind === "launch") throw this.words.get(FRAME.fault) === 0 ? tooLong() : this.faultIn(step);
    if (step.kind === "read") sizeFromData(elementsOf(this.read({ buffer: step.buffer, shape: [] }))[0]);
    if (step.kind === "check") {
      const { message, condition } = step;
      const wrapped = relates(condition.relation, this.evaluate(condition.size));
      throw wrapped ? tooLong() : failedCheck(message, condition, (symbol) => this.evaluate(symbol));
    }
    invariant(step.kind === "reserve" || step.kind === "routine", `a ${step.kind} step returned to the host`);
    if (step.kind === "routine") this.runRoutine(step);
    if (step.kind === "routine" || this.reserve(step)) this.words.set(FRAME.step, next);
    return false;
  }

  private faultIn(launch: ImageLaunch): TensorkilnError {
    const { words } = this;
    return badIndex(launch, words.get(FRAME.fault) - 1, words.bigint(FRAME.faultIndex), words.get(FRAME.faultSize));
  }

  /** False if the run must first wait for memory. It then meets the same step again. */
  private reserve({ buffer, length, keep }: Extract<Step, { kind: "reserve" }>): boolean {
    const arena = this.loaded.machine.host.guardsBuffers ? undefined : this.loaded.lateArenaOf(buffer);
    const suits = arena?.conditions.every(({ relation, size }) => relates(relation, this.evaluate(size)));
    if (arena && suits) return this.layOut(arena);
    const [held, needed] = [this.capacityOf(buffer), this.evaluate(length)].map((n) => n * bytesOf(buffer.dtype));
    if (!this.mayGrow(held, needed)) return false;
    this.grow(buffer, this.evaluate(length), keep);
    return true;
  }

  /** In bytes. Throws if the run could never have that much. */
  private mayGrow(held: number, needed: number): boolean {
    this.account.roomFor(held, needed);
    if (!this.account.mayAdd(needed - held)) return false;
    // A run that has ended meanwhile may have left the very memory that this one was waiting for.
    if (needed - held > KEPT_BYTES) this.loaded.machine.freeSpare();
    return true;
  }

  /** In elements. */
  private capacityOf(buffer: PlanBuffer): number {
    return this.words.get(this.loaded.wordOf(buffer) + 1);
  }

  /** Each of its buffers then has room, so no other `reserve` among them comes back to the host. */
  private layOut({ lifetimes }: LateArena): boolean {
    const { symbols } = this.loaded.image.frame;
    const bindings = new Map([...symbols].map(([name, word]) => [name, this.words.get(word)]));
    const { bytes, offsets } = layOutArena(lifetimes, bindings);
    if (bytes > this.lateBytes) {
      if (!this.mayGrow(this.lateBytes, bytes)) return false;
      this.account.add(bytes - this.lateBytes);
      this.lateBytes = bytes;
    }
    const { address } = this.workspace.lateArena(bytes);
    for (const [i, { buffer }] of lifetimes.entries()) {
      this.words.set(this.loaded.wordOf(buffer), address + offsets[i]);
      this.words.set(this.loaded.wordOf(buffer) + 1, this.evaluate(buffer.length));
    }
    return true;
  }

  private grow(buffer: PlanBuffer, length: number, keep: boolean): void {
    const { host } = this.loaded.machine;
    const word = this.loaded.wordOf(buffer);
    const [old, capacity] = [this.grown.get(this.words.get(word)), this.capacityOf(buffer)];
    if (length <= capacity) return;
    const width = bytesOf(buffer.dtype);
    const allowed = Math.floor(this.account.roomFor(capacity * width, length * width) / width);
    const room = host.guardsBuffers && !keep ? length : allowed;
    this.account.add((room - capacity) * width);
    const block = host[host.guardsBuffers ? "allocateResult" : "allocate"](room * width);
    if (old) {
      if (keep) block.bytes().set(old.bytes());
      this.grown.delete(old.address);
      old.free();
    }
    this.grown.set(block.address, block);
    this.words.set(word, block.address);
    this.words.set(word + 1, room);
  }

  private runRoutine(step: RoutineStep): void {
    const inputs = step.inputs.map((input) => this.read(input));
    const results = runRoutine(step.routine, inputs);
    for (const [name, size] of sizesBoundBy(step, results)) this.words.set(this.wordFor(name), size);
    for (const [i, output] of step.outputs.entries()) {
      if (output.buffer.storage.kind === "growing") this.grow(output.buffer, countOf(results[i].shape), false);
      this.read(output).bytes.set(results[i].bytes);
    }
  }

  /** A view of a tensor in the device's memory. */
  private read(tensor: Dense): TensorData {
    const { dtype } = tensor.buffer;
    const shape = this.shapeOf(tensor);
    const address = this.words.get(this.loaded.wordOf(tensor.buffer));
    const [block, length] = [this.blocks.get(tensor.buffer), byteLengthOf(dtype, shape)];
    return {
      dtype,
      shape,
      bytes:
        block?.address === address ? block.bytes().subarray(0, length) : this.loaded.machine.host.view(address, length),
    };
  }

  private shapeOf({ shape }: Dense): number[] {
    return shape.map((size) => this.evaluate(size));
  }

  private evaluate(size: Size): number {
    return sz.evaluateWith(size, ({ key }) => this.words.get(this.wordFor(key)));
  }

  private wordFor(symbol: string): number {
    return present(this.loaded.image.frame.symbols.get(symbol), `word for ${symbol}`);
  }

  private place(buffer: PlanBuffer, block: Block): void {
    this.blocks.set(buffer, block);
    this.words.set(this.loaded.wordOf(buffer), block.address);
  }
}
