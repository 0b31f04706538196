import { describe, expect, test } from "vitest";
import { openWebGpu } from "../../../src/devices/webgpu.ts";
import { WebGpu } from "../../../src/runtime/webgpu/driver.ts";
import { webGpuEntry } from "../../../src/runtime/webgpu/entry-node.ts";
import { parameter, pipelineOf, read, shadersOn, write } from "../gpu/shaders.ts";

const gpu = await openWebGpu();
const { shaderOf } = shadersOn(gpu);

/** Multiplies the first word by ten and adds a parameter. */
const appendDigit = () =>
  shaderOf((b) => write(b, 0, 0, b.fma(read(b, 0, 0)[0], 10, parameter(b, 0))), { parameters: 1 });
const launch = (pipeline, buffer, digit) => ({
  kind: "dispatch",
  pipeline,
  buffers: [buffer],
  parameters: [digit],
  groups: [1, 1],
});
const firstWord = async (driver, buffer) => new Int32Array((await driver.read([{ buffer, bytes: 4 }]))[0].buffer)[0];

/** A device with no optional feature, which a test may spoil. */
async function plainDriver() {
  const device = await (await (await webGpuEntry()).requestAdapter()).requestDevice();
  return { device, driver: new WebGpu(device, "plain", gpu.features) };
}

describe("the WebGPU driver", () => {
  test("bytes of any number and alignment go there and back", async () => {
    const [buffer, source] = [gpu.allocate(16), Uint8Array.from({ length: 20 }, (_, i) => i)];
    for (const length of [0, 1, 4, 7, 16]) {
      gpu.write(buffer, source.subarray(3, 3 + length));
      expect(await gpu.read([{ buffer, bytes: length }])).toEqual([source.slice(3, 3 + length)]);
    }
    buffer.free();
  });

  test("work keeps its order while a pipeline compiles", async () => {
    const [buffer, other, pipeline] = [gpu.allocate(16), gpu.allocate(16), pipelineOf(gpu, appendDigit())];
    const recording = gpu.record([launch(pipeline, buffer, 2), { kind: "barrier" }, launch(pipeline, buffer, 3)]);
    const bytes = Uint8Array.of(1, 0, 0, 0);
    gpu.write(buffer, bytes);
    recording.submit();
    const first = firstWord(gpu, buffer);
    bytes[0] = 4;
    gpu.write(buffer, bytes);
    bytes[0] = 9;
    recording.submit();
    recording.submit();
    const last = gpu.record([
      { kind: "copy", from: buffer, to: other, bytes: 4 },
      { kind: "barrier" },
      { kind: "clear", buffer },
    ]);
    last.submit();
    const rest = [firstWord(gpu, other), firstWord(gpu, buffer)];
    for (const resource of [recording, last, buffer, other, pipeline]) resource.free();
    expect(await Promise.all([first, ...rest])).toEqual([123, 42323, 0]);
  });

  test("each dispatch is timed, with timestamps or without", async () => {
    for (const driver of [gpu, (await plainDriver()).driver]) {
      const [buffer, pipeline] = [driver.allocate(16), pipelineOf(driver, appendDigit())];
      const times = await driver.time([
        { kind: "clear", buffer },
        launch(pipeline, buffer, 1),
        launch(pipeline, buffer, 2),
      ]);
      expect(times.map((ms) => ms > 0 && ms < 60_000)).toEqual([true, true]);
      expect(await firstWord(driver, buffer)).toBe(12);
      expect(await driver.time([])).toEqual([]);
    }
  });

  test("a shader beyond the default limits is a device error, and nothing stale is read after it", async () => {
    for (const extra of [0, 1]) {
      const { driver } = await plainDriver();
      const buffers = Array.from({ length: gpu.features.bindings + extra }, () => driver.allocate(16));
      const pipeline = pipelineOf(driver, { ...appendDigit(), writable: buffers.map(() => true) });
      driver.record([{ ...launch(pipeline, buffers[0], 5), buffers }]).submit();
      const reads = await Promise.allSettled([firstWord(driver, buffers[0]), firstWord(driver, buffers[0])]);
      const reason = { code: "device", message: expect.stringMatching(/storage buffers/) };
      expect(reads).toMatchObject(Array(2).fill(extra ? { reason } : { value: 5 }));
      expect(driver.closed).toBe(extra > 0);
    }
  });

  test("running out of memory is a limit error", async () => {
    const { device, driver } = await plainDriver();
    // No test can afford to fill a GPU, so the outermost scope reports that one is full.
    const reports = [{ message: "invalid buffer" }, null, { message: "full" }];
    device.popErrorScope = async () => reports.shift();
    await expect(driver.read([])).rejects.toMatchObject({
      code: "limit",
      message: expect.stringContaining("out of memory (full)"),
    });
  });

  test("every read from a lost device is a device error", async () => {
    const { device, driver } = await plainDriver();
    const buffer = driver.allocate(16);
    device.destroy();
    const failure = { code: "device", message: expect.stringMatching(/device was lost/) };
    await expect(firstWord(driver, buffer)).rejects.toMatchObject(failure);
    await expect(driver.read([])).rejects.toMatchObject(failure);
  });
});
