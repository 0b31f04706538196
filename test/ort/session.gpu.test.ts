/** A cache that stays on the GPU, as transformers.js drives it. */

import { expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import { InferenceSession, Tensor } from "../../src/ort/index.ts";
import { VulkanGpu } from "../../src/runtime/vulkan/driver.ts";
import { WebGpu } from "../../src/runtime/webgpu/driver.ts";

/** A token then takes more bytes than a run's parameters do. */
const WIDTH = 1024;

const model = tk
  .trace(
    ({ token, past }) => {
      const present = tk.concat([past, token], 0);
      return { logits: tk.attention(token, present, present), present };
    },
    { token: { shape: [1, WIDTH] }, past: { shape: ["seen", WIDTH] } },
  )
  .encode();

const tokenAt = (step) =>
  new Tensor(
    Float32Array.from({ length: WIDTH }, (_, i) => Math.sin(step * i) / 4),
    [1, WIDTH],
  );

test.each([
  ["vulkan", VulkanGpu],
  ["webgpu", WebGpu],
])("on %s a token waits once, and no cache crosses the bus", async (device, Driver) => {
  const [onCpu, onGpu] = await Promise.all(
    ["cpu", device].map((name) =>
      InferenceSession.create(model, {
        executionProviders: [name],
        preferredOutputLocation: { present: "gpu-buffer" },
      }),
    ),
  );
  const [reads, writes] = ["read", "write"].map((method) => vi.spyOn(Driver.prototype, method));
  let [expected, actual] = [0, 1].map(() => ({ present: new Tensor(new Float32Array(), [0, WIDTH]) }));
  for (let step = 1; step <= 6; step++) {
    vi.clearAllMocks();
    const past = actual.present;
    [expected, actual] = [
      await onCpu.run({ token: tokenAt(step), past: expected.present }),
      await onGpu.run({ token: tokenAt(step), past }),
    ];
    past.dispose();
    expect(actual.present.location).toBe("gpu-buffer");
    expect(reads.mock.calls.map(([readbacks]) => readbacks.map(({ bytes }) => bytes))).toEqual([[4 * WIDTH]]);
    expect(Math.max(...writes.mock.calls.map(([, bytes]) => bytes.length))).toBe(4 * WIDTH);
    expect([...actual.logits.data]).toEqual([...expected.logits.data].map((x) => expect.closeTo(x, 5)));
  }
  expect(await actual.present.getData(true)).toEqual(expected.present.data);
  vi.restoreAllMocks();
});
