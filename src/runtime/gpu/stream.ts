/**
 * The commands of one run. A barrier goes in only where a command conflicts with one since the last. They are submitted
 * in batches, and a batch that was seen before is not recorded again.
 */

import { roundUp } from "../alignment.ts";
import type { Command, Dispatch } from "./gpu.ts";
import type { LoadedShader, Machine } from "./machine.ts";
import type { Lease } from "./pool.ts";

/** The GPU starts on one batch while the host makes the next, and a new input or result spoils only its own batch. */
const BATCH_COMMANDS = 48;

/** Takes a batch in the place of the queue. `launches` has the number of each dispatch in it. */
export type Sink = (commands: readonly Command[], launches: readonly number[]) => void;

export class Stream {
  private readonly machine: Machine;
  private readonly sink: Sink | undefined;
  private commands: Command[] = [];
  private launches: number[] = [];
  private key = "";
  /** Of the dispatches in this batch. A system's watchdog times a submission whole. */
  private work = 0;
  /** The buffers that commands since the last barrier use, and whether any of them writes there. */
  private readonly touched: Map<number, boolean> = new Map();

  constructor(machine: Machine, sink?: Sink) {
    this.machine = machine;
    this.sink = sink;
  }

  dispatch(
    launch: number,
    { id, pipeline, writable }: LoadedShader,
    operands: readonly Lease[],
    status: Lease | undefined,
    { parameters, groups }: Pick<Dispatch, "parameters" | "groups">,
    work: number,
  ): void {
    if (this.work + work > this.machine.gpu.submissionWork) this.flush();
    this.work += work;
    const bound = status ? [...operands, status] : operands;
    const command: Command = {
      kind: "dispatch",
      pipeline,
      buffers: bound.map(({ buffer }) => buffer),
      parameters,
      groups,
    };
    this.launches.push(launch);
    const changed = bound.filter((lease, binding) => writable[binding] || lease === status);
    const read = operands.filter((_, binding) => !writable[binding]);
    this.add(command, `${id}(${bound.map((lease) => lease.id)})${parameters}/${groups}`, changed, read);
  }

  copy(to: Lease, from: Lease, bytes: number): void {
    if (bytes === 0) return;
    const command: Command = { kind: "copy", from: from.buffer, to: to.buffer, bytes: roundUp(bytes, 4) };
    this.add(command, `copy ${to.id} ${from.id} ${bytes}`, [to], [from]);
  }

  clear(lease: Lease): void {
    this.add({ kind: "clear", buffer: lease.buffer }, `clear ${lease.id}`, [lease], []);
  }

  write(lease: Lease, bytes: Uint8Array): void {
    // Its last user may still be waiting here.
    this.flush();
    if (bytes.length > 0) this.machine.gpu.write(lease.buffer, bytes);
  }

  readonly flush = (): void => {
    const { commands, launches, key } = this;
    if (commands.length === 0) return;
    [this.commands, this.launches, this.key, this.work] = [[], [], "", 0];
    this.touched.clear();
    const { gpu, recordings } = this.machine;
    if (this.sink) this.sink(commands, launches);
    else (recordings.get(key) ?? recordings.add(key, gpu.record(commands))).submit();
  };

  private add(command: Command, key: string, changed: readonly Lease[], read: readonly Lease[]): void {
    const { touched } = this;
    if (changed.some(({ id }) => touched.has(id)) || read.some(({ id }) => touched.get(id))) {
      this.commands.push({ kind: "barrier" });
      touched.clear();
    }
    for (const { id } of read) touched.set(id, false);
    for (const { id } of changed) touched.set(id, true);
    this.commands.push(command);
    this.key += `${key};`;
    if (this.commands.length >= BATCH_COMMANDS) this.flush();
  }
}
