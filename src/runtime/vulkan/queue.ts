/**
 * The device's one queue: command buffers, their submission, and what must wait for them to end. Submissions are
 * numbered from 1, and retired in that order.
 */

import { TensorkilnError } from "../../error.ts";
import type { Adapter } from "./adapter.ts";
import { VK } from "./api.ts";
import { check, created, type Handle, tagged, type Vulkan } from "./binding.ts";

/** A caller that runs further ahead of the GPU than this waits for it, so that what submissions hold stays bounded. */
const MAX_IN_FLIGHT = 4096;
/**
 * A wait asks after its fence on every turn of the event loop for this long, and then on a timer, whose lateness is
 * small by then. A software driver needs the core for itself.
 */
const EAGER_MS = { hardware: 10, software: 0.25 };
const FOR_EVER = 2n ** 64n - 1n;

const STAGES = VK.PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK.PIPELINE_STAGE_TRANSFER_BIT;
const WRITES = VK.ACCESS_SHADER_WRITE_BIT | VK.ACCESS_TRANSFER_WRITE_BIT;
const ACCESSES = WRITES | VK.ACCESS_SHADER_READ_BIT | VK.ACCESS_UNIFORM_READ_BIT | VK.ACCESS_TRANSFER_READ_BIT;
const HOST_ACCESSES = VK.ACCESS_HOST_READ_BIT | VK.ACCESS_HOST_WRITE_BIT;

interface Submission {
  readonly fence: Handle;
  readonly afterwards: (() => void)[];
}

export class Queue {
  private readonly vk: Vulkan;
  private readonly device: Handle;
  private readonly handle: Handle;
  private readonly pool: Handle;
  private readonly eagerMs: number;
  private readonly inFlight: Submission[] = [];
  private readonly spareFences: Handle[] = [];
  private retired = 0;
  /** Why nothing more can run. */
  private failure: unknown;

  constructor(vk: Vulkan, device: Handle, { queueFamily, software }: Adapter) {
    this.vk = vk;
    this.device = device;
    this.eagerMs = software ? EAGER_MS.software : EAGER_MS.hardware;
    const queue = new BigUint64Array(1);
    vk.vkGetDeviceQueue(device, queueFamily, 0, queue);
    this.handle = queue[0];
    const info = tagged("VkCommandPoolCreateInfo", { queueFamilyIndex: queueFamily });
    this.pool = created("create a command pool", (pool) => vk.vkCreateCommandPool(device, info, null, pool));
  }

  /** The number of the last submission. */
  get submitted(): number {
    return this.retired + this.inFlight.length;
  }

  get failed(): boolean {
    return this.failure !== undefined;
  }

  assertAlive(): void {
    if (this.failure) throw this.failure;
  }

  /**
   * A command buffer of what `encode` records. It ends with a barrier, whose scope takes in later submissions and the
   * host, so none needs to begin with one.
   */
  record(usage: number, encode: (commands: Handle) => void): Handle {
    const { vk, device, pool } = this;
    const info = tagged("VkCommandBufferAllocateInfo", { commandPool: pool, commandBufferCount: 1 });
    const commands = created("allocate commands", (to) => vk.vkAllocateCommandBuffers(device, info, to));
    try {
      check(vk.vkBeginCommandBuffer(commands, tagged("VkCommandBufferBeginInfo", { flags: usage })), "record commands");
      encode(commands);
      this.barrier(commands, STAGES | VK.PIPELINE_STAGE_HOST_BIT, ACCESSES | HOST_ACCESSES);
      check(vk.vkEndCommandBuffer(commands), "record commands");
    } catch (error) {
      this.discard(commands);
      throw error;
    }
    return commands;
  }

  /** One barrier for all memory: drivers do no less for a list of buffers. */
  barrier(commands: Handle, stages: number = STAGES, accesses: number = ACCESSES): void {
    const barrier = tagged("VkMemoryBarrier", { srcAccessMask: WRITES, dstAccessMask: accesses });
    this.vk.vkCmdPipelineBarrier(commands, STAGES, stages, 0, 1, barrier, 0, null, 0, null);
  }

  /** The commands must not be in flight. */
  discard(commands: Handle): void {
    this.vk.vkFreeCommandBuffers(this.device, this.pool, 1, [commands]);
  }

  submit(commands: Handle): void {
    const { vk, device } = this;
    if (!this.hasEnded(this.submitted - MAX_IN_FLIGHT + 1)) this.wait(this.retired + 1);
    const fence =
      this.spareFences.pop() ??
      created("create a fence", (to) => vk.vkCreateFence(device, tagged("VkFenceCreateInfo", {}), null, to));
    const info = tagged("VkSubmitInfo", { commandBufferCount: 1, pCommandBuffers: [commands] });
    const result = vk.vkQueueSubmit(this.handle, 1, info, fence);
    // A submission that is refused for want of memory has changed nothing. One that loses the device counts as made.
    if (result === VK.SUCCESS || result === VK.ERROR_DEVICE_LOST) this.inFlight.push({ fence, afterwards: [] });
    else this.spareFences.push(fence);
    if (result === VK.ERROR_DEVICE_LOST) this.watch(result);
    check(result, "submit work");
  }

  submitOnce(encode: (commands: Handle) => void): void {
    const commands = this.record(VK.COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, encode);
    try {
      this.submit(commands);
    } finally {
      this.defer(() => this.discard(commands));
    }
  }

  /** Acts once all that has been submitted so far has ended, which may be now. */
  defer(action: () => void): void {
    const last = this.inFlight.at(-1);
    if (last) last.afterwards.push(action);
    else action();
  }

  /** Retires what has ended, without waiting. */
  hasEnded(submission: number): boolean {
    this.assertAlive();
    while (this.inFlight.length > 0) {
      if (this.watch(this.vk.vkGetFenceStatus(this.device, this.inFlight[0].fence)) !== VK.SUCCESS) break;
      this.retire();
    }
    return this.retired >= submission;
  }

  wait(submission: number): void {
    this.assertAlive();
    while (this.retired < submission) {
      const result = this.vk.vkWaitForFences(this.device, 1, [this.inFlight[0].fence], 1, FOR_EVER);
      if (this.watch(result) === VK.SUCCESS) this.retire();
    }
  }

  /**
   * Polls, where a wait on another thread would hold one of the four in Node's pool, and could still be inside the
   * driver when this thread ends and destroys the device.
   */
  async ended(submission: number): Promise<void> {
    const eagerUntil = performance.now() + this.eagerMs;
    while (!this.hasEnded(submission)) {
      await new Promise((resume) => (performance.now() < eagerUntil ? setImmediate(resume) : setTimeout(resume, 1)));
    }
  }

  /** Waits for all work, whether or not the device is lost, and does what was deferred. Nothing runs after it. */
  stop(): void {
    this.failure ??= new TensorkilnError("device", "the vulkan device has closed, since its thread is exiting");
    this.vk.vkDeviceWaitIdle(this.device);
    for (const { fence, afterwards } of this.inFlight.splice(0)) {
      this.spareFences.push(fence);
      for (const action of afterwards) action();
    }
  }

  destroy(): void {
    for (const fence of this.spareFences) this.vk.vkDestroyFence(this.device, fence, null);
    this.vk.vkDestroyCommandPool(this.device, this.pool, null);
  }

  private retire(): void {
    this.watch(this.vk.vkResetFences(this.device, 1, [this.inFlight[0].fence]));
    const [{ fence, afterwards }] = this.inFlight.splice(0, 1);
    this.retired++;
    this.spareFences.push(fence);
    for (const action of afterwards) action();
  }

  /** After any failure to follow the work in flight, nothing in the GPU's memory can be trusted. */
  private watch(result: number): number {
    try {
      return check(result, "finish its work");
    } catch (error) {
      this.failure = error;
      throw error;
    }
  }
}
