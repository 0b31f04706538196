import { expect, test, vi } from "vitest";
import { globals } from "webgpu";
import * as tk from "../../../src/index.ts";

test("a lost device takes its tensors with it, and the next request opens another", async () => {
  const allocations = vi.spyOn(globals.GPUDevice.prototype, "createBuffer");
  const third = tk.jit((x) => x.div(3));
  const onGpu = () => tk.tensor([3, 6, 9]).to("webgpu");
  const old = await onGpu();
  expect(await third(old).array()).toEqual([1, 2, 3]);

  allocations.mock.contexts.at(-1).destroy();
  allocations.mockRestore();
  const failure = { code: "device", message: expect.stringMatching(/device was lost.*useDevice/) };
  await expect(third(old).array()).rejects.toMatchObject(failure);

  const fresh = await onGpu();
  expect(await third(fresh).array()).toEqual([1, 2, 3]);
  expect(() => fresh.add(old)).toThrow("add: one tensor was lost when webgpu failed");
});
