/** One run of a plan: it fills the frame, does what the generated code hands back, and collects the results. */

import { runRoutine } from "../../backends/reference/routines.ts";
import { indexError, invariant, present, type TensorkilnError } from "../../error.ts";
import { failedCheck } from "../../graph/condition.ts";
import { countOf, type TensorData } from "../../graph/data.ts";
import { bytesOf, kindOf } from "../../graph/dtype.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { positionsOf } from "../../kernel/kernel.ts";
import { FRAME, Status } from "../../lower/cpu/frame.ts";
import { bytesIn } from "../../schedule/arena.ts";
import type { Dense, Launch, PlanBuffer, RoutineStep } from "../../schedule/plan.ts";
import type { Call } from "../device.ts";
import type { Block } from "./host.ts";
import type { LoadedPlan, Sizing } from "./loaded.ts";
import type { Words } from "./words.ts";
import type { Workspace } from "./workspace.ts";

export class Run {
  private readonly loaded: LoadedPlan;
  private readonly workspace: Workspace;
  /** Of the inputs, the outputs, and under guard pages the arena's buffers. */
  private readonly blocks: Map<PlanBuffer, Block> = new Map();
  /** By address, since swaps move them from buffer to buffer. */
  private readonly grown: Map<number, Block> = new Map();

  /** Call `end` afterward, whatever happens. */
  constructor(loaded: LoadedPlan) {
    this.loaded = loaded;
    this.workspace = loaded.machine.takeWorkspace();
  }

  start({ inputs, bindings, threads }: Call, sizing: Sizing): void {
    const { loaded, workspace } = this;
    const { host } = loaded.machine;
    const { arena } = sizing;
    loaded.startFrame(workspace, host.guardsBuffers ? 0 : arena.bytes, loaded.recruit(sizing, threads));

    const { layout } = loaded.lowered;
    const { words } = workspace;
    for (const [name, word] of layout.symbols) words.set(word, bindings.get(name) ?? 0);
    for (const [i, { buffer }] of loaded.lifetimes.entries()) {
      if (host.guardsBuffers) this.place(buffer, host.allocateResult(bytesIn(buffer, bindings)));
      else words.set(layout.buffer(buffer), workspace.arena.address + arena.offsets[i]);
    }
    for (const [buffer, word] of loaded.buffers) {
      const { storage } = buffer;
      if (storage.kind === "input") this.place(buffer, host.borrow(inputs[storage.position].bytes));
      else if (storage.kind === "output") this.place(buffer, host.allocateResult(bytesIn(buffer, bindings)));
      else if (storage.kind === "constant" || storage.kind === "derived") words.set(word, loaded.addressOf(buffer));
    }
  }

  /** Runs for about `fuel` cycles, and says whether the run is done. */
  advance(fuel: number): boolean {
    this.words.set(FRAME.fuel, fuel);
    return this.respond(this.loaded.code.enter(this.workspace.frame.address));
  }

  async advanceLater(fuel: number): Promise<boolean> {
    this.words.set(FRAME.fuel, fuel);
    return this.respond(await this.loaded.code.enterLater(this.workspace.frame.address));
  }

  /** Makes `advance` stop after each step, and gives the number of the next. */
  singleStep(): number {
    this.words.set(FRAME.stepping, 1);
    return this.words.get(FRAME.step);
  }

  /** Stops using the caller's memory, which the caller may change once control returns to it. */
  copyInputs(): void {
    const { host } = this.loaded.machine;
    for (const [buffer, block] of this.blocks) {
      if (buffer.storage.kind !== "input") continue;
      const copy = host.allocateResult(block.length);
      copy.bytes().set(block.bytes());
      this.place(buffer, copy);
      block.free();
    }
  }

  results(): TensorData[] {
    return this.loaded.plan.outputs.map((output) => {
      const block = this.blocks.get(output.buffer);
      const { dtype } = output.buffer;
      const shape = this.shapeOf(output);
      const bytes = block
        ? this.loaded.machine.host.keep(block, countOf(shape) * bytesOf(dtype))
        : this.read(output).bytes.slice();
      return { dtype, shape, bytes };
    });
  }

  end(): void {
    for (const block of [...this.blocks.values(), ...this.grown.values()]) block.free();
    this.loaded.machine.returnWorkspace(this.workspace);
  }

  private get words(): Words {
    return this.workspace.words;
  }

  private respond(status: Status): boolean {
    if (status === Status.Done || status === Status.OutOfFuel) return status === Status.Done;
    const { step, next } = this.loaded.lowered.steps[this.words.get(FRAME.step)];
    if (step.kind === "launch") throw this.faultIn(step);
    if (step.kind === "check") throw failedCheck(step.message, step.condition, (symbol) => this.evaluate(symbol));
    if (step.kind === "reserve") this.grow(step.buffer, this.evaluate(step.length), step.keep);
    else if (step.kind === "routine") this.runRoutine(step);
    else invariant(false, `a ${step.kind} step returned to the host`);
    this.words.set(FRAME.step, next);
    return false;
  }

  private faultIn({ kernel }: Launch): TensorkilnError {
    const { operation, dtype } = positionsOf(kernel)[this.words.get(FRAME.fault) - 1];
    const bits = this.words.bigint(FRAME.faultIndex);
    return indexError(
      operation,
      kindOf(dtype) === "signed" ? BigInt.asIntN(64, bits) : bits,
      this.words.get(FRAME.faultSize),
    );
  }

  private grow(buffer: PlanBuffer, length: number, keep: boolean): void {
    const { host } = this.loaded.machine;
    const word = this.loaded.lowered.layout.buffer(buffer);
    const [old, capacity] = [this.grown.get(this.words.get(word)), this.words.get(word + 1)];
    if (length <= capacity) return;
    // Doubling makes a buffer that grows on every trip cost constant time for each.
    const room = host.guardsBuffers && !keep ? length : Math.max(length, 2 * capacity);
    const block = host[host.guardsBuffers ? "allocateResult" : "allocate"](room * bytesOf(buffer.dtype));
    if (old) {
      if (keep) block.bytes().set(old.bytes());
      this.grown.delete(old.address);
      old.free();
    }
    this.grown.set(block.address, block);
    this.words.set(word, block.address);
    this.words.set(word + 1, room);
  }

  private runRoutine({ routine, inputs, outputs, binds }: RoutineStep): void {
    const results = runRoutine(
      routine,
      inputs.map((input) => this.read(input)),
    );
    for (const [i, output] of outputs.entries()) {
      for (const [axis, size] of output.shape.entries()) {
        if (binds.includes(sz.keyOf(size)))
          this.words.set(this.loaded.lowered.layout.symbol(sz.keyOf(size)), results[i].shape[axis]);
      }
      if (output.buffer.storage.kind === "growing") this.grow(output.buffer, countOf(results[i].shape), false);
      this.read(output).bytes.set(results[i].bytes);
    }
  }

  /** A view of a tensor in the device's memory. */
  private read(tensor: Dense): TensorData {
    const { dtype } = tensor.buffer;
    const shape = this.shapeOf(tensor);
    const address = this.words.get(this.loaded.lowered.layout.buffer(tensor.buffer));
    return { dtype, shape, bytes: this.loaded.machine.host.view(address, countOf(shape) * bytesOf(dtype)) };
  }

  private shapeOf({ shape }: Dense): number[] {
    return shape.map((size) => this.evaluate(size));
  }

  private evaluate(size: Size): number {
    const { symbols } = this.loaded.lowered.layout;
    return sz.evaluateWith(size, ({ key }) => this.words.get(present(symbols.get(key), `word for ${key}`)));
  }

  private place(buffer: PlanBuffer, block: Block): void {
    this.blocks.set(buffer, block);
    this.words.set(this.loaded.lowered.layout.buffer(buffer), block.address);
  }
}
