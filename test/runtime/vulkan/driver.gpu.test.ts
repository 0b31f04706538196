/** What `Gpu` promises, on each kind of memory, and when the driver fails. The layers report any leak at `close`. */

import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openVulkan } from "../../../src/devices/vulkan-node.ts";
import type { Gpu, GpuBuffer } from "../../../src/runtime/gpu/gpu.ts";
import { chooseAdapter, createInstance } from "../../../src/runtime/vulkan/adapter.ts";
import { COMMANDS, VK } from "../../../src/runtime/vulkan/api.ts";
import type { Vulkan } from "../../../src/runtime/vulkan/binding.ts";
import { VulkanGpu } from "../../../src/runtime/vulkan/driver.ts";
import { loadVulkan } from "../../../src/runtime/vulkan/loader-node.ts";
import { refusal } from "../../scratch.ts";
import { pipelineOf } from "../gpu/shaders.ts";
import { discrete, incoherent, rationed, reporting, stalling, withLimits } from "./disguises.ts";
import { ADD, add, BARRIER, BYTES, filledBuffer, ramp } from "./shaders.ts";

const MB = 2 ** 20;
const real = loadVulkan();
const instance = createInstance(real);

function open(vk: Vulkan): VulkanGpu {
  const gpu = new VulkanGpu(vk, chooseAdapter(vk, instance, undefined));
  onTestFinished(() => gpu.close());
  return gpu;
}

const contents = async (gpu: Gpu, buffer: GpuBuffer) => (await gpu.read([{ buffer, bytes: BYTES }]))[0];

/** Each submission of its recording adds 3 to buffer `a`. */
function counter(gpu: Gpu) {
  const [pipeline, a, b] = [pipelineOf(gpu, ADD), filledBuffer(gpu, ramp(0)), gpu.allocate(BYTES)];
  const commands = [add(pipeline, a, b, 5), BARRIER, add(pipeline, b, a, -2)];
  return { pipeline, a, b, commands, recording: gpu.record(commands) };
}

describe.each([
  ["the device's own memory", (vk) => vk],
  ["a discrete card", discrete],
  ["memory that is not coherent", incoherent],
  ["a discrete card whose staging is not coherent", (vk) => discrete(incoherent(vk))],
])("with %s", (_, disguise: (vk: Vulkan) => Vulkan) => {
  test("bytes of any number and alignment come back, and a write leaves later words alone", async () => {
    const gpu = open(disguise(real));
    const { a, recording } = counter(gpu);
    recording.submit();
    await gpu.read([]);
    gpu.write(a, Uint8Array.of(0, 9, 8, 7, 6, 5).subarray(1));
    gpu.write(a, new Uint8Array(0));
    const readbacks = [0, 5, BYTES].map((bytes) => ({ buffer: a, bytes }));
    for (const [none, five, all] of [await gpu.read(readbacks), gpu.readSync(readbacks)]) {
      expect([none, five]).toEqual([new Uint8Array(0), Uint8Array.of(9, 8, 7, 6, 5)]);
      expect(all.subarray(8)).toEqual(ramp(3).subarray(8));
    }
  });

  test("writes, submissions and reads keep their order while all are pending", async () => {
    const stall = { on: true };
    const gpu = open(stalling(disguise(real), stall));
    const { a, b, recording } = counter(gpu);
    for (let i = 0; i < 20; i++) recording.submit();
    const reads = [contents(gpu, a)];
    gpu.write(a, ramp(1000));
    reads.push(contents(gpu, a));
    recording.submit();
    reads.push(contents(gpu, a));
    gpu.record([{ kind: "copy", from: a, to: b, bytes: BYTES }, BARRIER, { kind: "clear", buffer: a }]).submit();
    reads.push(contents(gpu, b), contents(gpu, a));
    // A timer fires while they wait.
    setTimeout(() => Object.assign(stall, { on: false }), 15);
    expect(await Promise.all(reads)).toEqual([ramp(60), ramp(1000), ramp(1003), ramp(1003), new Uint8Array(BYTES)]);
  });

  test("a write of several pieces arrives whole", () => {
    const gpu = open(disguise(real));
    const bytes = Buffer.alloc(33 * MB + 3, "a period of 23 letters.");
    const [back] = gpu.readSync([{ buffer: filledBuffer(gpu, bytes), bytes: bytes.length }]);
    expect(bytes.equals(back)).toBe(true);
  });
});

test("what is freed in flight lasts until its work has ended", async () => {
  const stall = { on: true };
  const gpu = open(stalling(real, stall));
  const { pipeline, a, b, recording } = counter(gpu);
  recording.submit();
  const read = contents(gpu, a);
  for (const resource of [pipeline, a, b, recording, a]) resource.free();
  const others = [filledBuffer(gpu, ramp(70)), filledBuffer(gpu, ramp(80))];
  stall.on = false;
  expect([await read, await contents(gpu, others[0])]).toEqual([ramp(3), ramp(70)]);
  expect(() => recording.submit()).toThrow("has been freed");
});

test("a caller that never reads does not pile up submissions", () => {
  const vkCreateFence = vi.fn(real.vkCreateFence);
  const gpu = open(stalling({ ...real, vkCreateFence }, { on: true }));
  const recording = gpu.record([]);
  for (let i = 0; i < 4200; i++) recording.submit();
  expect(vkCreateFence).toHaveBeenCalledTimes(4096);
});

describe("memory", () => {
  test("thousands of buffers share a few allocations, and go back when they are freed", () => {
    const held = new Map();
    const gpu = open(withLimits(rationed(real, Infinity, held), { maxMemoryAllocationCount: 8 }));
    const buffers = Array.from({ length: 5000 }, (_, i) => gpu.allocate(16 * (1 + ((i * 37) % 1000))));
    for (const [i, buffer] of buffers.entries()) gpu.write(buffer, Buffer.alloc(buffer.bytes, i));
    const back = gpu.readSync(buffers.map((buffer) => ({ buffer, bytes: buffer.bytes })));
    expect(back.findIndex((bytes, i) => !Buffer.alloc(bytes.length, i).equals(bytes))).toBe(-1);
    expect(held.size).toBeGreaterThan(2);
    for (const buffer of buffers) buffer.free();
    gpu.readSync([]);
    expect(held.size).toBeLessThanOrEqual(2);
  });

  test("the limit on the number of allocations is kept", async () => {
    const gpu = open(withLimits(real, { maxMemoryAllocationCount: 1 }));
    gpu.allocate(20 * MB);
    expect(await refusal(() => gpu.allocate(20 * MB))).toMatch(/^limit: out of memory.*TOO_MANY_OBJECTS/);
  });

  test("the largest buffer can be bound", async () => {
    const gpu = open(withLimits(real, { maxStorageBufferRange: MB + 7 }));
    expect(gpu.maxBufferBytes).toBe(MB);
    const largest = gpu.allocate(MB);
    gpu.record([add(pipelineOf(gpu, ADD), filledBuffer(gpu, ramp(0)), largest, 1)]).submit();
    expect(await contents(gpu, largest)).toEqual(ramp(1));
  });

  test("running out is an error only once deferred frees and spare room are used up", async () => {
    const gpu = open(stalling(rationed(real, 30 * MB), { on: true }));
    const [first] = [gpu.allocate(12 * MB), gpu.allocate(12 * MB), gpu.allocate(4 * MB)];
    expect(await refusal(() => gpu.allocate(13 * MB))).toMatch(/^limit: out of memory: .* of the GPU's memory/);
    gpu.record([{ kind: "clear", buffer: first }]).submit();
    first.free();
    expect(gpu.allocate(13 * MB).bytes).toBe(13 * MB);
  });
});

describe("failures", () => {
  const work = async (gpu: Gpu) => {
    const { a, commands, recording } = counter(gpu);
    recording.submit();
    await gpu.time(commands);
    return contents(gpu, a);
  };

  const ONCE_OR_FATAL = /Instance|Enumerate|Device$|Idle|CommandPool|Fences|Status/;
  const fallible = Object.keys(COMMANDS).filter((name) => COMMANDS[name][0] === "result" && !ONCE_OR_FATAL.test(name));

  test.each(fallible)("%s may run out of memory, and the next try works", async (name) => {
    const vk = discrete(incoherent(real));
    let failing = false;
    const gpu = open({ ...vk, [name]: (...all) => (failing ? VK.ERROR_OUT_OF_HOST_MEMORY : vk[name](...all)) });
    failing = true;
    expect(await refusal(() => work(gpu))).toMatch(/^limit: out of memory/);
    failing = false;
    expect(gpu.closed).toBe(false);
    expect(await work(gpu)).toEqual(ramp(6));
  });

  test.each(["vkQueueSubmit", "vkGetFenceStatus", "vkWaitForFences"])(
    "a device lost in %s stays lost",
    async (name) => {
      const gpu = open({ ...stalling(real, { on: true }), [name]: () => VK.ERROR_DEVICE_LOST });
      const { a, recording } = counter(gpu);
      const readbacks = [{ buffer: a, bytes: BYTES }];
      const steps = [
        () => {
          recording.submit();
          return name === "vkWaitForFences" ? gpu.readSync([]) : gpu.read(readbacks);
        },
        () => gpu.read(readbacks),
        () => gpu.readSync(readbacks),
        () => gpu.write(a, ramp(0)),
        () => gpu.allocate(16),
        () => pipelineOf(gpu, ADD),
        () => recording.submit(),
      ];
      for (const step of steps) expect(await refusal(step)).toMatch(/^device: the GPU was lost/);
      expect(gpu.closed).toBe(true);
      for (const resource of [recording, a]) resource.free();
    },
  );

  test("a lost device gives its memory back when the next is opened", () => {
    const held = new Map();
    const stall = { on: false };
    const lost = openVulkan({
      ...stalling(rationed(real, Infinity, held), stall),
      vkWaitForFences: (...args) => (stall.on ? VK.ERROR_DEVICE_LOST : real.vkWaitForFences(...args)),
    });
    stall.on = true;
    const { a, recording } = counter(lost);
    recording.submit();
    expect(() => lost.readSync([])).toThrow("the GPU was lost");
    expect(held.size).toBeGreaterThan(0);
    openVulkan();
    a.free();
    expect(held.size).toBe(0);
  });
});

describe("time", () => {
  const withBits = (vk, timestampValidBits) => reporting(vk, "VkQueueFamilyProperties", () => ({ timestampValidBits }));

  test.each([64, 0])("with %i bits of timestamp, each dispatch runs once and takes some", async (bits) => {
    const gpu = open(bits ? real : withBits(real, 0));
    const { a, commands } = counter(gpu);
    const times = gpu.time(commands);
    expect(await contents(gpu, a)).toEqual(ramp(3));
    expect((await times).map((ms) => ms > 0 && ms < 60_000)).toEqual([true, true]);
    expect(await gpu.time([])).toEqual([]);
  });

  test("ticks wrap at their width, and are scaled by the period", async () => {
    const vkGetQueryPoolResults = (_device, _pool, _first, _count, _size, ticks) => {
      ticks.set([100n, 25_100n, 2n ** 36n - 10_000n, 40_000n]);
      return VK.SUCCESS;
    };
    const gpu = open(withLimits(withBits({ ...real, vkGetQueryPoolResults }, 36), { timestampPeriod: 40 }));
    expect(await gpu.time(counter(gpu).commands)).toEqual([1, 2]);
  });
});

describe("the choice of a device", () => {
  /** The one device is listed once for each entry, and says what that entry does. */
  function choose(entries: object[], wanted?: string) {
    const { handle } = chooseAdapter(real, instance, undefined);
    const left = [...entries];
    const vkEnumeratePhysicalDevices = (_, count, items) => {
      count[0] = entries.length;
      if (items) new BigUint64Array(items.buffer).fill(handle);
      return VK.SUCCESS;
    };
    const vk = reporting({ ...real, vkEnumeratePhysicalDevices }, "VkPhysicalDeviceProperties", () => left.shift());
    return chooseAdapter(vk, instance, wanted).description.split(", ", 2).join(", ");
  }
  const DEVICES = [
    { deviceName: "Soft", deviceType: VK.PHYSICAL_DEVICE_TYPE_CPU },
    { deviceName: "Old", deviceType: VK.PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, apiVersion: 0x400000 },
    { deviceName: "Small 630", deviceType: VK.PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU },
    { deviceName: "Large 4090", deviceType: VK.PHYSICAL_DEVICE_TYPE_DISCRETE_GPU },
  ];

  test("the best kind wins, unless one is named", () => {
    expect([undefined, "", "0", "small", "630"].map((wanted) => choose(DEVICES, wanted))).toEqual([
      "Large 4090, discrete GPU",
      "Large 4090, discrete GPU",
      "Soft, software driver",
      "Small 630, integrated GPU",
      "Small 630, integrated GPU",
    ]);
  });

  test("a refusal lists what there is", async () => {
    expect(await refusal(() => choose(DEVICES.slice(0, 2), "old"))).toBe(
      "device: no usable Vulkan device matches TENSORKILN_VULKAN_DEVICE=old. " +
        "The devices are 0: Soft; 1: Old, which lacks Vulkan 1.1",
    );
    expect(await refusal(() => choose([]))).toMatch(/^device: there is no Vulkan driver/);
  });
});
