/**
 * A device's work in order. Pipelines compile in the background, so that the page never waits for one. Work that needs
 * one waits instead, and so must all that comes after it.
 *
 * WebGPU drops a whole submission if any of it is invalid, and says so later. Nothing tells which buffers were left
 * stale, so the first failure of any kind closes the device, and every read from then on rejects with it.
 */

import { type ErrorCode, TensorkilnError } from "../../error.ts";

/** From the outermost scope in. */
const FILTERS: readonly GPUErrorFilter[] = ["out-of-memory", "internal", "validation"];

export class Queue {
  failure: TensorkilnError | undefined;
  private readonly device: GPUDevice;
  /** The last of the actions that are waiting. It never rejects. */
  private backlog: Promise<unknown> | undefined;
  /** The last inspection, which ends after all the earlier ones. It never rejects. */
  private inspection: Promise<void> | undefined;

  constructor(device: GPUDevice) {
    this.device = device;
    device.lost.then((loss) => this.fail("device", "the device was lost", loss));
    this.watch();
  }

  /** Whether an action would be put off. */
  get waiting(): boolean {
    return this.backlog !== undefined;
  }

  /** Acts after all earlier actions and once `ready` has come, which is at once if it can be. */
  add(action: () => unknown, ready?: Promise<unknown>): void {
    if (!this.backlog && !ready) return void action();
    const turn: Promise<unknown> = Promise.allSettled([this.backlog, ready])
      .then(() => ready)
      .then(action)
      .catch((error: Error) => this.failWith(error))
      .then(() => {
        if (this.backlog === turn) this.backlog = undefined;
      });
    this.backlog = turn;
  }

  /** Starts an action in its turn, and gives its result if all the work up to it was sound. */
  checked<T>(action: () => Promise<T>): Promise<T> {
    return new Promise((resolve) => this.add(() => resolve(this.check(action))));
  }

  private async check<T>(action: () => Promise<T>): Promise<T> {
    if (this.failure) throw this.failure;
    const [result] = await Promise.all([action().catch((error: Error) => this.failWith(error)), this.inspect()]);
    if (this.failure) throw this.failure;
    return result as T;
  }

  private watch(): void {
    for (const filter of FILTERS) this.device.pushErrorScope(filter);
  }

  /** Learns of the errors since the last inspection. Whatever uses a buffer that could not be had is invalid too. */
  private inspect(): Promise<void> {
    const scopes = Promise.all(FILTERS.map(() => this.device.popErrorScope()));
    this.watch();
    this.inspection = Promise.all([scopes, this.inspection]).then(
      ([[invalid, internal, memory]]) => {
        const refusal = invalid ?? internal;
        if (memory) this.fail("limit", "the GPU is out of memory", memory);
        if (refusal) this.fail("device", "the GPU refused its work", refusal);
      },
      (error: Error) => this.fail("device", "the device was lost", error),
    );
    return this.inspection;
  }

  /** What an action throws is often only a consequence, so the device is first asked for a cause. */
  private async failWith(error: Error): Promise<void> {
    await this.inspect();
    this.fail("device", "the GPU failed", error);
  }

  private fail(code: ErrorCode, what: string, cause: { readonly message: string }): void {
    const advice = 'Its tensors and programs are gone; await tk.useDevice("webgpu") opens it afresh';
    this.failure ??= new TensorkilnError(code, `webgpu: ${what} (${cause.message.trim()}). ${advice}`, { cause });
    this.device.destroy();
  }
}
