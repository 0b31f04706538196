import { createRequire } from "node:module";
import { describe, expect, test, vi } from "vitest";
import { concatenate } from "../../src/formats/bytes.ts";
import { trace } from "../../src/index.ts";
import ort, { env, InferenceSession, listSupportedBackends, Tensor } from "../../src/ort/index.ts";
import { CPU_DEVICES, DEVICES } from "../devices.ts";
import { node, writeModel } from "../onnx/write.ts";
import { affine, negation, unsupported, WEIGHTS } from "../program/models.ts";
import { refusal, scratch } from "../scratch.ts";

/** It brings its own copy of onnxruntime-common, so its tensors are of another class. */
const peer = createRequire(import.meta.url)("onnxruntime-node");

const feeds = (Class = Tensor) => ({
  x: new Class("float32", [1, 2, 3, -4], [2, 2]),
  rows: new Class("int64", [1n], [1]),
});
const plain = (outputs) => Object.entries(outputs).map(([name, { type, dims, data }]) => [name, type, dims, [...data]]);
const Y = ["y", "float32", [2, 3], [9, 12, -9, -13, -14, 33]];
const CHOSEN = ["chosen", "float32", [1, 3], [-13, -14, 33]];

describe.each(DEVICES)("on %s", (device) => {
  const create = (model) => InferenceSession.create(model, { executionProviders: [device], intraOpNumThreads: 2 });

  test("runs, with its own tensors and with another copy's", async () => {
    const session = await create(affine());
    expect(peer.Tensor).not.toBe(Tensor);
    for (const Class of [Tensor, peer.Tensor]) {
      const outputs = await session.run(feeds(Class));
      expect(plain(outputs)).toEqual([Y, CHOSEN]);
      expect(outputs.y).toBeInstanceOf(Tensor);
      expect(outputs.y.data.buffer.byteLength).toBe(24);
    }
  });

  test("concurrent runs keep their own results, though inputs change at once and the session is released", async () => {
    const session = await create(negation());
    const runs = Array.from({ length: 30 }, (_, i) => {
      const x = new Tensor("float32", new Float32Array(1 + (i % 7)).fill(i + 1));
      const run = session.run({ x });
      x.data.fill(0);
      return run;
    });
    await session.release();
    for (const [i, { y }] of (await Promise.all(runs)).entries()) {
      expect([...y.data]).toEqual(Array(1 + (i % 7)).fill(-i - 1));
    }
    expect(await refusal(() => session.run({}))).toMatch(/^disposed: /);
  });

  test("an output never shares memory with an input or a weight", async () => {
    const nodes = [node("Identity", ["x"], "a"), node("Identity", ["w"], "b")];
    const session = await create(
      writeModel({ inputs: { x: ["float32"] }, outputs: ["a", "b"], constants: { w: WEIGHTS }, nodes }),
    );
    const x = new Tensor("float32", [5]);
    for (const output of Object.values(await session.run({ x }))) output.data.fill(0);
    expect(plain(await session.run({ x })).map((output) => output[3])).toEqual([[5], [1, 2, 3, 4, 5, -6]]);
  });

  test("takes any byte but 0 as true, and float16 as its bits", async () => {
    const flags = await (await create(negation("bool"))).run({ x: new Tensor("bool", Uint8Array.of(0, 1, 2)) });
    expect([...flags.y.data]).toEqual([1, 0, 0]);
    const { y } = await (await create(negation("float16"))).run({ x: new Tensor("float16", Uint16Array.of(0x3e00)) });
    expect([y.type, ...new Uint16Array(y.data.buffer)]).toEqual(["float16", 0xbe00]);
  });
});

test("names, metadata, fetches and surplus feeds are as in onnxruntime-node", async () => {
  const observe = async ({ InferenceSession, Tensor }) => {
    const session = await InferenceSession.create(affine());
    const { inputNames, outputNames, inputMetadata, outputMetadata } = session;
    const results = [await session.run({ ...feeds(Tensor), surplus: new Tensor("float32", [1]) })];
    for (const second of [["chosen"], { y: null }, { tag: "options" }])
      results.push(await session.run(feeds(Tensor), second));
    return [inputNames, outputNames, inputMetadata, outputMetadata[0], results.map(plain)];
  };
  expect(await observe(ort)).toEqual(await observe(peer));
});

test("fills a tensor that is given for an output", async () => {
  const session = await InferenceSession.create(affine());
  const y = new Tensor("float32", new Float32Array(8).subarray(2), [2, 3]);
  expect((await session.run(feeds(), { y })).y).toBe(y);
  expect(plain({ y })).toEqual([Y]);
  expect(await refusal(() => session.run(feeds(), { chosen: y }))).toMatch(
    /^shape: output "chosen" is float32\[1, 3\]/,
  );
});

test("creates a session from a path, part of a buffer, or a model with external data", async () => {
  const [model, split] = [affine(), affine({ ...WEIGHTS, external: { location: "w.bin" } })];
  const at = scratch({ "model.onnx": model, "w.bin": WEIGHTS.bytes });
  const { buffer } = concatenate([new Uint8Array(3), model, new Uint8Array(2)]);
  for (const args of [
    [at("model.onnx")],
    [buffer, 3, model.length, { intraOpNumThreads: 0, graphOptimizationLevel: "all", logSeverityLevel: 3 }],
    [split, { externalData: [{ path: "w.bin", data: WEIGHTS.bytes }] }],
    [split, { externalData: [at("w.bin")] }],
  ]) {
    expect(plain(await (await InferenceSession.create(...args)).run(feeds()))).toEqual([Y, CHOSEN]);
  }
});

test("freeDimensionOverrides fixes a named axis", async () => {
  const session = await InferenceSession.create(affine(), { freeDimensionOverrides: { n: 3 } });
  expect(session.inputMetadata[0].shape).toEqual([3, 2]);
  expect(await refusal(() => session.run(feeds()))).toMatch(/^shape: .*expected float32\[3, 2\]/);
});

test("takes the first provider that it has, and says so; with none it fails", async () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  await InferenceSession.create(affine(), { executionProviders: ["cuda", { name: "cpu" }] });
  expect(warn.mock.calls).toEqual([[expect.stringContaining('"cuda"')]]);
  warn.mockRestore();
  expect(await refusal(() => InferenceSession.create(affine(), { executionProviders: ["cuda"] }))).toMatch(
    /^device: .*"cuda"/,
  );
  expect(listSupportedBackends().map(({ name }) => name)).toEqual(["cpu", ...new Set([...CPU_DEVICES, ...DEVICES])]);
});

test("a mistake names its cause, and the next run works", async () => {
  const session = await InferenceSession.create(affine());
  const { x, rows } = feeds();
  const disposed = feeds().x;
  disposed.dispose();
  for (const [args, message] of [
    [[{ X: x, rows }], /^argument: there is no input named "X", and input "x" is missing; the inputs are "x", "rows"/],
    [[{ x: rows, rows }], /^dtype: input "x" has the wrong dtype: expected float32\[n, 2\], got int64\[1\]/],
    [
      [{ x: x.reshape([1, 4]), rows }],
      /^shape: input "x" has the wrong shape: expected float32\[n, 2\], got float32\[1, 4\]/,
    ],
    [[{ x: { type: "float32", dims: [9, 2], data: x.data }, rows }], /^shape: .*dims \[9,2\], but 4 elements/],
    [[{ x: new Tensor(["text"]), rows }], /^dtype: .*string/],
    [[{ x: x.data, rows }], /^argument: input "x" is not an ONNX Runtime Tensor/],
    [[{ x: disposed, rows }], /^disposed: input "x"/],
    [[{ x, rows: new Tensor("int64", [2n]) }], /^index: .*index 2 .*size 2/],
    [[[x, rows]], /^argument: the inputs must be an object/],
    [[{ x, rows }, ["z"]], /^argument: there is no output named "z"/],
  ]) {
    expect(await refusal(() => session.run(...args))).toMatch(message);
  }
  expect(plain(await session.run(feeds()))).toEqual([Y, CHOSEN]);
  expect(await refusal(() => InferenceSession.create(unsupported()))).toMatch(/^unsupported: .*First.*Second/);
});

test("has the environment that clients set up", () => {
  expect(ort.env).toBe(env);
  expect(env.versions.common).toMatch(/^1\./);
});

test("memoryLimit holds for a session's runs", async () => {
  const create = (memoryLimit) => InferenceSession.create(affine(), { memoryLimit });
  expect(await refusal(async () => (await create(8)).run(feeds()))).toMatch(/^limit: .*the limit is 8$/);
  expect(plain(await (await create(1e6)).run(feeds()))).toEqual([Y, CHOSEN]);
  expect(await refusal(() => create("1GB"))).toMatch(/^argument: memoryLimit must be/);
});

test("a seed makes a session's draws repeatable", async () => {
  const model = writeModel({ inputs: {}, outputs: ["y"], nodes: [node("RandomUniform", [], "y", { shape: [4n] })] });
  const draw = async (seed) => plain(await (await InferenceSession.create(model, { seed })).run({}));
  expect(await draw(1)).toEqual(await draw(1));
  expect(await draw(1)).not.toEqual(await draw(2));
});

test("handler.dispose releases a session, as transformers.js 3 expects", async () => {
  const session = await InferenceSession.create(affine());
  await session.handler.dispose();
  expect(await refusal(() => session.run(feeds()))).toMatch(/^disposed/);
});

test.each(DEVICES)("on %s, an output that is not fetched is not computed", async (device) => {
  const session = await InferenceSession.create(affine(), { executionProviders: [device] });
  const bad = { ...feeds(), rows: new Tensor("int64", [9n], [1]) };
  await expect(session.run(bad)).rejects.toMatchObject({ code: "index" });
  expect(plain(await session.run(bad, ["y"]))).toEqual([Y]);
  expect(plain(await session.run(feeds(), ["chosen", "y", "chosen"]))).toEqual([CHOSEN, Y]);
  expect(plain(await session.run(feeds(), { chosen: null }))).toEqual([CHOSEN]);
});

test("a traced program gives the outputs that are fetched", async () => {
  const program = trace(({ x }) => ({ twice: x.mul(2), negated: x.neg() }), { x: { dtype: "float32", shape: ["n"] } });
  const session = await InferenceSession.create(program.encode());
  const outputs = await session.run({ x: new Tensor("float32", [1, 2]) }, ["negated"]);
  expect(plain(outputs)).toEqual([["negated", "float32", [2], [-1, -2]]]);
});
