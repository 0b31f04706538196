/** What real GPUs need and software drivers do not show, with the driver in disguise. */

import { beforeEach, describe, expect, test, vi } from "vitest";
import { requestDevice } from "../../../src/devices/devices.ts";
import { openGpuDevice } from "../../../src/devices/gpu-probe.ts";
import { openVulkan } from "../../../src/devices/vulkan-node.ts";
import { openWebGpu } from "../../../src/devices/webgpu.ts";
import { fetchData } from "../../../src/graph/data.ts";
import { gpuDevice } from "../../../src/runtime/gpu/device.ts";
import { VK } from "../../../src/runtime/vulkan/api.ts";
import { loadVulkan } from "../../../src/runtime/vulkan/loader-node.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { CASES } from "../../lower/gpu/cases.ts";
import { sourceOf } from "../../schedule/plans.ts";
import { reporting } from "./disguises.ts";

const compiledOn = (device, { expand, inputs, symbolic }) => new Compiled(sourceOf(expand, inputs, symbolic), device);
const resultOn = async (device, given) =>
  (await fetchData((await compiledOn(device, given).run(given.inputs, { threads: 1 }))[0])).bytes;

test("an integrated GPU with a small local heap holds more than that", () => {
  const vk = loadVulkan();
  // The real type comes second, and a local one that the driver lacks is never asked for.
  const small = reporting(vk, "VkPhysicalDeviceMemoryProperties", ({ memoryTypes: [real], memoryHeaps: [heap] }) => ({
    memoryTypeCount: 2,
    memoryTypes: [
      { heapIndex: 0, propertyFlags: real.propertyFlags & ~VK.MEMORY_PROPERTY_DEVICE_LOCAL_BIT },
      { heapIndex: 1, propertyFlags: VK.MEMORY_PROPERTY_DEVICE_LOCAL_BIT },
    ],
    memoryHeaps: [heap, { size: 2 ** 24 }],
  }));
  const gpu = openVulkan(reporting(small, "VkMemoryRequirements", () => ({ memoryTypeBits: 0b11 })));
  const buffer = gpu.allocate(2 ** 26);
  gpu.write(buffer, Uint8Array.of(1, 2, 3, 4));
  expect([...gpu.readSync([{ buffer, bytes: 4 }])[0]]).toEqual([1, 2, 3, 4]);
  buffer.free();
});

test.each([
  ["a product large enough for squares of eight", 5e6],
  ["more workgroups than one axis of a dispatch holds", 1e7],
  ["causal attention over more keys than shared memory holds", 1e5],
])("%s is cut into submissions that a watchdog would allow", async (name, work) => {
  const vk = loadVulkan();
  const vkQueueSubmit = vi.fn(vk.vkQueueSubmit);
  const gpu = openVulkan({ ...vk, vkQueueSubmit });
  const device = gpuDevice(gpu);
  const count = async () => {
    vkQueueSubmit.mockClear();
    return [await resultOn(device, CASES[name]), vkQueueSubmit.mock.calls.length];
  };
  const [whole, few] = await count();
  gpu.submissionWork = work;
  const [cut, many] = await count();
  expect(many).toBeGreaterThanOrEqual(few + 4);
  expect(Buffer.compare(cut, whole)).toBe(0);
});

describe("matrix units", () => {
  const given = CASES["a float16 product with elements beyond float16"];
  const listingOn = (device, { expand, inputs }) =>
    new Compiled(sourceOf(expand, inputs), device).inspect(inputs).listing("code");

  test("take a float16 product, and no float32 one", async () => {
    const device = await requestDevice("vulkan");
    expect(listingOn(device, given)).toContain("OpCooperativeMatrixMulAddKHR");
    expect(listingOn(device, CASES["a product with ragged tiles and an epilogue"])).not.toContain("Cooperative");
    expect(listingOn(device, CASES["a product of bytes with a zero point"])).toContain("OpSDot");
  });

  test("are turned off if they give a wrong answer", () => {
    const vk = loadVulkan();
    // The whole of the probe's work is dropped.
    expect(openVulkan({ ...vk, vkCmdDispatch: () => 0 }).features.matrixUnits).toBeUndefined();
  });
});

describe("on macOS", () => {
  beforeEach(() => {
    loadVulkan();
    const { platform } = process;
    Object.defineProperty(process, "platform", { value: "darwin" });
    return () => {
      Object.defineProperty(process, "platform", { value: platform });
      vi.unstubAllEnvs();
    };
  });

  test("the loader is asked for drivers that are not wholly Vulkan", () => {
    const vk = loadVulkan();
    const vkCreateInstance = vi.fn(vk.vkCreateInstance);
    openVulkan({ ...vk, vkCreateInstance });
    expect(vkCreateInstance.mock.calls[0][0].ppEnabledExtensionNames).toEqual(["VK_KHR_portability_enumeration"]);
  });

  test("a driver must first pass the self-test, in another process", () => {
    expect(openVulkan().description).toContain("llvmpipe");
    vi.stubEnv("VK_ICD_FILENAMES", "/absent.json");
    expect(() => openVulkan()).toThrow("vulkan must pass a self-test");
  });
});

test("a WebGPU compiler that lacks a function loses one feature, and the device works", async () => {
  const gpu = await openWebGpu();
  const accepts = gpu.accepts.bind(gpu);
  gpu.accepts = (shader) => accepts({ ...shader, code: shader.code.replace("dot4I8Packed", "noSuchFunction") });
  const device = await openGpuDevice(gpu);
  expect(device.target.features).toMatchObject({ dotsBytes: false, subgroups: true });
  const given = CASES["a product of bytes with a zero point"];
  expect(await resultOn(device, given)).toEqual(await resultOn(await requestDevice("cpu"), given));
});

test("a driver that loses NaN says so", async () => {
  const gpu = await openWebGpu();
  const compile = gpu.compile.bind(gpu);
  // Every sum of floats becomes its second term.
  gpu.compile = (shader) => compile({ ...shader, code: shader.code.replace(/= (v\d+) \+ (v\d+);/g, "= $2;") });
  expect((await openGpuDevice(gpu)).description).toContain("whose arithmetic loses NaN");
});
