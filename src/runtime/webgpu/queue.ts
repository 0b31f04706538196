/**
 * A device's work in order, and its failures. Pipelines compile in the background, so that the page never waits for one.
 * Work that needs one waits instead, and so must all that comes after it.
 */

import { TensorkilnError } from "../../error.ts";

/** From the outermost scope in. Whatever uses a buffer that could not be had is invalid too, so memory comes first. */
const FILTERS: readonly GPUErrorFilter[] = ["out-of-memory", "internal", "validation"];

export class Queue {
  private readonly device: GPUDevice;
  /** The last of the actions that are waiting. It never rejects. */
  private backlog: Promise<unknown> | undefined;
  /** The first that an action has thrown since the last check. */
  private thrown: unknown;
  private loss: TensorkilnError | undefined;

  constructor(device: GPUDevice) {
    this.device = device;
    device.lost.then(({ message }) => {
      this.loss = new TensorkilnError("device", `webgpu: the device was lost: ${message}`);
    });
    this.watch();
  }

  /** Whether an action would be put off. */
  get waiting(): boolean {
    return this.backlog !== undefined;
  }

  /** Acts after all earlier actions and once `ready` has come, which is at once if it can be. */
  add(action: () => unknown, ready?: Promise<unknown>): void {
    if (!this.backlog && !ready) return void action();
    const turn: Promise<unknown> = Promise.resolve(this.backlog)
      .then(() => ready)
      .then(action)
      .catch((error: unknown) => {
        this.thrown ??= error;
      })
      .then(() => {
        if (this.backlog === turn) this.backlog = undefined;
      });
    // Its failure is met above, though perhaps only after the engine has looked for a handler.
    ready?.catch(() => {});
    this.backlog = turn;
  }

  /** Starts an action in its turn, and gives its result unless something has failed since the last check. */
  checked<T>(action: () => Promise<T>): Promise<T> {
    return new Promise((resolve) => this.add(() => resolve(this.check(action))));
  }

  private watch(): void {
    for (const filter of FILTERS) this.device.pushErrorScope(filter);
  }

  private async check<T>(action: () => Promise<T>): Promise<T> {
    const { thrown } = this;
    this.thrown = undefined;
    const result = action();
    const scopes = Promise.all(FILTERS.map(() => this.device.popErrorScope()));
    this.watch();
    const [outcome, errors] = await Promise.allSettled([result, scopes]);
    if (this.loss) throw this.loss;
    const [invalid, internal, memory] = errors.status === "fulfilled" ? errors.value : [];
    if (memory) throw new TensorkilnError("limit", `webgpu: out of memory: ${memory.message}`, { cause: memory });
    const cause = invalid ?? internal ?? thrown ?? (outcome.status === "rejected" && outcome.reason);
    if (cause) throw new TensorkilnError("device", `webgpu: ${cause.message}`, { cause });
    return result;
  }
}
