import { expect, test } from "vitest";
import { OUTPUTS, workspace } from "./workspace.ts";

test("devices lists the GPUs", async () => {
  const { devices } = await workspace().json("devices");
  for (const name of ["vulkan", "webgpu"])
    expect(devices).toContainEqual({ name, available: true, detail: expect.any(String) });
});

test.each(["vulkan", "webgpu"])("run and bench work on %s", async (device) => {
  const { json } = workspace();
  expect(await json(`run @m.onnx --input @in.json --device ${device}`)).toEqual({ device, outputs: OUTPUTS });
  const { kernels } = await json(`bench @m.onnx --shape x=5000x2 --runs 1 --device ${device}`);
  expect(kernels.map(({ count }) => count)).toEqual(kernels.map(() => 1));
  expect(Math.max(...kernels.map(({ ms }) => ms))).toBeGreaterThan(0);
});

test("bench reads the clocks inside kernels, where there are any", async () => {
  const { cli, json, text } = workspace();
  const command = "bench @m.onnx --runs 1 --clocks --device";
  const { kernels } = await json(`${command} vulkan`);
  expect(Math.min(...kernels.map(({ ticks }) => ticks))).toBeGreaterThan(0);
  expect(await text(`${command} vulkan`)).toContain("ticks/workgroup");
  expect((await cli(`${command} webgpu`)).err).toMatch(/^error: shaders have no clock/);
});
