/** The members of onnxruntime-web and onnxruntime-node that clients touch, besides sessions and tensors. */

import { afterEach, expect, test, vi } from "vitest";
import ort, { env, InferenceSession, registerBackend, Tensor } from "../../src/ort/index.ts";
import { negation } from "../program/models.ts";

afterEach(() => void vi.unstubAllGlobals());

test("the versions are there, with a path that keeps transformers.js from downloading that release", () => {
  expect(env.versions).toEqual({
    common: expect.stringMatching(/^1\.\d+\./),
    node: env.versions.common,
    web: env.versions.common,
  });
  expect(typeof ort.env.wasm.wasmPaths).toBe("string");
});

test("a registered back end gets the sessions that name it, and no others", async () => {
  const y = new Tensor("float32", [7]);
  const handler = { inputNames: ["x"], outputNames: ["y"], run: async () => ({ y }) };
  registerBackend("mine", { init: async () => {}, createInferenceSessionHandler: async () => handler }, 1);
  const results = [];
  for (const executionProviders of [["mine"], []]) {
    const session = await InferenceSession.create(negation(), { executionProviders });
    results.push((await session.run({ x: new Tensor("float32", [1]) })).y.data[0]);
  }
  expect(results).toEqual([7, -1]);
});

test("a download reports its progress", async () => {
  const [bytes, onProgress, url] = [negation(), vi.fn(), "https://example.test/m.onnx"];
  vi.stubGlobal("fetch", async () => new Response(bytes));
  await InferenceSession.create(url, { onProgress });
  expect(onProgress).toHaveBeenLastCalledWith({ url, loaded: bytes.length, total: bytes.length });
});
