import { expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import { node, tensor, writeModel } from "../onnx/write.ts";
import { HOSTED_DEVICES } from "../runtime/targets.ts";
import { watchedCache } from "../variants/cache/watch.ts";
import { workspace } from "./workspace.ts";

const MODEL = writeModel({
  inputs: { x: ["float32", ["n", "k"]] },
  outputs: ["y"],
  constants: { w: tensor("float32", [3, 2], () => 2) },
  nodes: [node("MatMul", ["x", "w"], "y")],
});

test.each(HOSTED_DEVICES)("compile leaves nothing to compile on %s, for this machine or by name", async (device) => {
  const { counting, folder } = watchedCache();
  const { at, json } = workspace({ "p.onnx": MODEL });
  for (const options of [`--device ${device}`, `--target ${device === "wasm" ? "wasm" : "x64"}`]) {
    expect(await json(`compile @p.onnx --shape x=1x3 ${options}`)).toMatchObject({ path: folder.path });
    using program = await tk.load(at("p.onnx"), { device });
    for (const rows of [1, 5, 0]) {
      const x = tk.tensor(new Float32Array(3 * rows).fill(1), { shape: [rows, 3] });
      const run = async () => [...(await program.run({ x })).y.dataSync()];
      expect(await counting(run)).toEqual({ result: Array(2 * rows).fill(6), here: 0, elsewhere: 0 });
    }
    const { entries } = await json("cache");
    expect(entries).toBe(folder.files().length);
    expect(await json("cache --clear")).toMatchObject({ entries });
    expect(await json("cache")).toEqual({ path: folder.path, entries: 0, bytes: 0 });
  }
});

test("compile says why it can do nothing", async () => {
  watchedCache();
  const { at, cli, text } = workspace({ "p.onnx": MODEL });
  expect((await cli("compile @p.onnx")).err).toContain("Set the inputs with --shape");
  expect((await cli("compile @p.onnx --target sparc")).err).toContain("avx2");
  vi.stubEnv("TENSORKILN_CACHE", at("p.onnx/below"));
  expect((await cli("compile @m.onnx")).err).toContain("cannot use the cache in");
  vi.stubEnv("TENSORKILN_CACHE", "off");
  expect((await cli("compile @m.onnx")).err).toContain("the cache is off");
  expect(await text("cache")).toBe("The cache is off.\n");
});
