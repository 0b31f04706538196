/** The `Gpu` interface over a Vulkan device. */

import { invariant, present, TensorkilnError } from "../../error.ts";
import type { ShaderCode } from "../../image/image.ts";
import type { GpuFeatures, ShaderLanguage } from "../../image/target.ts";
import { roundUp } from "../alignment.ts";
import {
  type Command,
  type Dispatch,
  type Gpu,
  type GpuBuffer,
  type Pipeline,
  type Readback,
  type Recording,
  type Resource,
  SUBMISSION_WORK,
} from "../gpu/gpu.ts";
import { type Adapter, createDevice } from "./adapter.ts";
import { VK } from "./api.ts";
import { check, created, type Handle, tagged, type Vulkan } from "./binding.ts";
import { type Buffer, Memory, named } from "./memory.ts";
import { type Bindings, Pipelines } from "./pipelines.ts";
import { Queue } from "./queue.ts";
import { type Source, Transfers } from "./transfers.ts";

/** Robust access lets a load beyond a buffer's end spoil loads less than this far from it, so buffers end with a gap. */
const GAP_BYTES = 16;

interface VulkanBuffer extends GpuBuffer {
  readonly buffer: Buffer;
  /** With the gap, where there is room for one. */
  readonly range: number;
}

interface VulkanPipeline extends Pipeline {
  readonly handle: Handle;
}

/** Called with the command buffer before each dispatch and after it. */
type Stamp = (commands: Handle, stamp: number) => void;

export class VulkanGpu implements Gpu {
  readonly name: string = "vulkan";
  description: string;
  readonly maxBufferBytes: number;
  readonly submissionWork: number;
  features: GpuFeatures;
  readonly language: ShaderLanguage;

  private readonly vk: Vulkan;
  private readonly adapter: Adapter;
  private readonly device: Handle;
  private readonly queue: Queue;
  private readonly memory: Memory;
  private readonly transfers: Transfers;
  private readonly pipelines: Pipelines;
  /** All that has not been freed. */
  private readonly alive: Set<Resource["free"]> = new Set();

  constructor(vk: Vulkan, adapter: Adapter) {
    this.description = adapter.description;
    this.maxBufferBytes = adapter.maxBufferBytes;
    this.submissionWork = adapter.unified ? SUBMISSION_WORK.integrated : SUBMISSION_WORK.discrete;
    this.features = adapter.target;
    this.language = { name: "spirv", ...adapter.spirv };
    this.vk = vk;
    this.adapter = adapter;
    this.device = createDevice(vk, adapter);
    this.queue = new Queue(vk, this.device, adapter);
    this.memory = new Memory(vk, this.device, adapter, this.queue);
    this.transfers = new Transfers(vk, this.queue, this.memory);
    this.pipelines = new Pipelines(vk, this.device);
  }

  get closed(): boolean {
    return this.queue.failed;
  }

  allocate(bytes: number): GpuBuffer {
    invariant(bytes > 0 && bytes <= this.maxBufferBytes, "a buffer's size is within the limit");
    // This also makes the frees that are due.
    this.queue.hasEnded(0);
    const range = Math.min(bytes + GAP_BYTES, this.maxBufferBytes);
    const buffer = this.memory.allocate(range, "device");
    const allocated: VulkanBuffer = { bytes, handle: buffer.handle, buffer, range, free: this.own(buffer.destroy) };
    return allocated;
  }

  async accepts(shader: ShaderCode): Promise<boolean> {
    try {
      this.compile(shader).free();
      return true;
    } catch {
      return false;
    }
  }

  compile({ name, code, parameterBytes, writable, subgroup }: ShaderCode): Pipeline {
    this.queue.assertAlive();
    if (parameterBytes > this.adapter.limits.maxUniformBufferRange) {
      throw new TensorkilnError(
        "limit",
        `the kernel ${name} has ${parameterBytes / 4} parameters, too many for this GPU`,
      );
    }
    const handle = this.pipelines.create(name, code as Uint8Array, writable.length, subgroup);
    const pipeline: VulkanPipeline = {
      handle,
      free: this.own(() => this.vk.vkDestroyPipeline(this.device, handle, null)),
    };
    return pipeline;
  }

  write(buffer: GpuBuffer, bytes: Uint8Array): void {
    invariant(bytes.length <= buffer.bytes, "a write is within its buffer");
    this.transfers.write(this.inner(buffer), bytes);
  }

  read(readbacks: readonly Readback[]): Promise<Uint8Array[]> {
    return this.transfers.read(readbacks.map((readback) => this.source(readback)));
  }

  readSync(readbacks: readonly Readback[]): Uint8Array[] {
    return this.transfers.readSync(readbacks.map((readback) => this.source(readback)));
  }

  record(commands: readonly Command[], stamp?: Stamp): Recording {
    this.queue.assertAlive();
    const parts: Resource["free"][] = [];
    const free = (): void => {
      for (const part of parts) part();
    };
    try {
      const encode = this.encoder(commands, parts, stamp);
      const handle = this.queue.record(VK.COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, encode);
      parts.unshift(this.own(() => this.queue.discard(handle)));
      const used = [...new Set([parts[0], ...commands.flatMap(resourcesOf).map(({ free }) => free)])];
      return {
        submit: () => {
          this.queue.assertAlive();
          // A real GPU would write into whatever now has the memory.
          invariant(
            used.every((part) => this.alive.has(part)),
            "nothing that a recording uses has been freed",
          );
          this.queue.submit(handle);
        },
        free,
      };
    } catch (error) {
      free();
      throw error;
    }
  }

  async time(commands: readonly Command[]): Promise<number[]> {
    const { vk, device, queue, adapter } = this;
    const queryCount = 2 * commands.filter(isDispatch).length;
    if (adapter.timestampBits === 0 || queryCount === 0) return this.timeOnHost(commands);
    queue.assertAlive();
    const info = tagged("VkQueryPoolCreateInfo", { queryType: VK.QUERY_TYPE_TIMESTAMP, queryCount });
    const pool = created("create timestamps", (to) => vk.vkCreateQueryPool(device, info, null, to));
    const freePool = this.own(() => vk.vkDestroyQueryPool(device, pool, null));
    try {
      const recording = this.record(commands, (handle, stamp) => {
        if (stamp === 0) vk.vkCmdResetQueryPool(handle, pool, 0, queryCount);
        // Dispatches that overlapped would be charged for one another.
        queue.barrier(handle);
        vk.vkCmdWriteTimestamp(handle, VK.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, stamp);
      });
      submitAndFree(recording);
      await queue.ended(queue.submitted);
      const ticks = new BigUint64Array(queryCount);
      const flags = VK.QUERY_RESULT_64_BIT | VK.QUERY_RESULT_WAIT_BIT;
      check(
        vk.vkGetQueryPoolResults(device, pool, 0, queryCount, ticks.byteLength, ticks, 8, flags),
        "read timestamps",
      );
      return Array.from({ length: queryCount / 2 }, (_, at) => {
        const elapsed = BigInt.asUintN(adapter.timestampBits, ticks[2 * at + 1] - ticks[2 * at]);
        return (Number(elapsed) * adapter.limits.timestampPeriod) / 1e6;
      });
    } finally {
      freePool();
    }
  }

  /** Waits for the GPU, and destroys the device with all that is left on it. */
  close(): void {
    this.queue.stop();
    for (const free of [...this.alive].reverse()) free();
    for (const part of [this.transfers, this.pipelines, this.memory, this.queue]) part.destroy();
    this.vk.vkDestroyDevice(this.device, null);
  }

  /** Gives a `free` that defers the destruction, and does nothing the second time or once the device has closed. */
  private own(destroy: () => void): Resource["free"] {
    const free = (): void => {
      if (this.alive.delete(free)) this.queue.defer(destroy);
    };
    this.alive.add(free);
    return free;
  }

  private live<Own extends Resource>(resource: Resource): Own {
    this.queue.assertAlive();
    invariant(this.alive.has(resource.free), "a resource is this device's, and has not been freed");
    return resource as Own;
  }

  private inner(buffer: GpuBuffer): Buffer {
    return this.live<VulkanBuffer>(buffer).buffer;
  }

  private source({ buffer, bytes }: Readback): Source {
    invariant(bytes <= buffer.bytes, "a read is within its buffer");
    return { buffer: this.inner(buffer), bytes };
  }

  /** Makes the parameters and descriptors of some commands, adds them to `parts`, and gives what records the commands. */
  private encoder(commands: readonly Command[], parts: Resource["free"][], stamp?: Stamp): (handle: Handle) => void {
    const { vk, device, queue, pipelines } = this;
    const dispatches = commands.filter(isDispatch);
    const bindings = dispatches.length > 0 ? this.bindings(dispatches, parts) : [];
    const pool = dispatches.length > 0 ? pipelines.createPool(bindings) : undefined;
    if (pool) parts.push(this.own(() => vk.vkDestroyDescriptorPool(device, pool, null)));
    return (handle) => {
      let at = 0;
      for (const command of commands) {
        if (command.kind === "barrier") queue.barrier(handle);
        else if (command.kind === "clear") {
          vk.vkCmdFillBuffer(handle, named(this.inner(command.buffer)), 0, command.buffer.bytes, 0);
        } else if (command.kind === "copy") {
          this.transfers.copy(handle, this.inner(command.from), this.inner(command.to), command.bytes);
        } else {
          const pipeline = this.live<VulkanPipeline>(command.pipeline).handle;
          pipelines.bind(handle, pipeline, present(pool, "a descriptor pool"), bindings[at]);
          stamp?.(handle, 2 * at);
          vk.vkCmdDispatch(handle, ...command.groups, 1);
          stamp?.(handle, 2 * at + 1);
          at++;
        }
      }
    };
  }

  /** The parameters of all the dispatches share one buffer. */
  private bindings(dispatches: readonly Dispatch[], parts: Resource["free"][]): Bindings[] {
    const alignment = Math.max(16, this.adapter.limits.minUniformBufferOffsetAlignment);
    let end = 0;
    const places = dispatches.map(({ parameters }) => {
      const place = { offset: roundUp(end, alignment), range: roundUp(4 * Math.max(1, parameters.length), 16) };
      end = place.offset + place.range;
      return place;
    });
    const words = new Int32Array(end / 4);
    for (const [at, { parameters }] of dispatches.entries()) words.set(parameters, places[at].offset / 4);
    const uniforms = this.allocate(end);
    parts.push(uniforms.free);
    this.write(uniforms, new Uint8Array(words.buffer));
    return dispatches.map(({ buffers }, at) => [
      ...buffers.map((buffer) => ({ buffer: named(this.inner(buffer)), range: (buffer as VulkanBuffer).range })),
      { buffer: named(this.inner(uniforms)), ...places[at] },
    ]);
  }

  /** Without timestamps, each command is submitted alone and waited for. */
  private timeOnHost(commands: readonly Command[]): number[] {
    const { queue } = this;
    return commands.flatMap((command) => {
      const recording = this.record([command]);
      queue.wait(queue.submitted);
      const start = performance.now();
      submitAndFree(recording);
      queue.wait(queue.submitted);
      return isDispatch(command) ? [performance.now() - start] : [];
    });
  }
}

const isDispatch = (command: Command): command is Dispatch => command.kind === "dispatch";

function resourcesOf(command: Command): readonly Resource[] {
  if (command.kind === "dispatch") return [command.pipeline, ...command.buffers];
  if (command.kind === "copy") return [command.from, command.to];
  return command.kind === "clear" ? [command.buffer] : [];
}

function submitAndFree(recording: Recording): void {
  try {
    recording.submit();
  } finally {
    recording.free();
  }
}
