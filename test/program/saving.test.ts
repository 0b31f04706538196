import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { CPU_DEVICES } from "../devices.ts";
import { refusal, scratch } from "../scratch.ts";
import { EXPECTED, runEverything, traceEverything } from "./everything.ts";
import { affine } from "./models.ts";

test("a program saved in another process gives the same results, equality and hash, from binary and JSON", async () => {
  const at = scratch({
    "save.mts": `
      import { writeFileSync } from "node:fs";
      import { traceEverything } from ${JSON.stringify(new URL("everything.ts", import.meta.url))};
      const program = traceEverything();
      await program.save(process.argv[2]);
      writeFileSync(process.argv[3], program.toJSON());
      process.stdout.write(program.hash());`,
  });
  const hash = execFileSync(process.execPath, ["--import", "tsx", at("save.mts"), at("p.tkp"), at("p.json")], {
    encoding: "utf8",
  });
  const here = traceEverything();
  expect(here.hash()).toBe(hash);
  expect(here.encode()).toEqual(new Uint8Array(readFileSync(at("p.tkp"))));
  for (const device of CPU_DEVICES) {
    for (const file of ["p.tkp", "p.json"]) {
      const loaded = await tk.load(at(file), { device });
      expect(runEverything(loaded)).toEqual(EXPECTED);
      expect([loaded.equals(here), loaded.hash()]).toEqual([true, hash]);
      loaded.dispose();
    }
  }
});

test("an ONNX model is the same program once saved, however much it has run", async () => {
  const program = await tk.load(affine());
  const before = program.encode();
  program.runSync({ x: tk.tensor([[1, 2]]), rows: tk.tensor([0n]) });
  expect(program.encode()).toEqual(before);
  for (const form of [before, program.toJSON(), JSON.stringify(program)]) {
    expect((await tk.load(form)).equals(program)).toBe(true);
  }
});

test("nothing is saved under the name of another format", async () => {
  const at = scratch({ "model.onnx": affine() });
  const [program, x] = [await tk.load(at("model.onnx")), tk.tensor([1])];
  for (const save of [
    () => program.save(pathToFileURL(at("MODEL.NPY"))),
    () => program.save(at("model.json")),
    () => tk.saveSafetensors(at("model.onnx"), { x }),
    () => tk.saveNpy(at("x.npz"), x),
  ]) {
    expect(await refusal(save)).toMatch(/^argument: save\w*: it writes .*, and cannot write .* End the name in/);
  }
  await program.save(at("model.onnx.bin"));
  expect(readdirSync(at()).sort()).toEqual(["model.onnx", "model.onnx.bin"]);
  expect(new Uint8Array(readFileSync(at("model.onnx")))).toEqual(affine());
});

test("a misspelt option is refused", async () => {
  const [program, x, options] = [await tk.load(affine()), tk.tensor([1]), { memorylimit: 1 }];
  const feeds = { x: tk.tensor([[1, 2]]), rows: tk.tensor([0n]) };
  for (const call of [
    ...["run", "runSync", "call", "explain"].map((method) => () => program[method](feeds, options)),
    () => tk.load(affine(), options),
    () => tk.trace((inputs) => inputs, { x: { shape: [1] } }, options),
    () => tk.loadNpy(tk.encodeNpy(x), options),
    () => tk.loadSafetensors(tk.encodeSafetensors({ x }), options),
    () => tk.encodeSafetensors({ x }, options),
  ]) {
    expect(await refusal(call)).toMatch(/^argument: .*there is no option "memorylimit"/);
  }
});

test("programs that differ are not equal", () => {
  const scaled = (factor, shape = ["n"]) => tk.trace(({ x }) => ({ y: x.mul(factor) }), { x: { shape } });
  expect([scaled(2), scaled(3), scaled(2, [4]), {}].map((other) => scaled(2).equals(other))).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

test("a traced program that makes no sense is refused when it is loaded", async () => {
  const { checksum: _, ...document } = JSON.parse(traceEverything().toJSON());
  document.graph.nodes.shift();
  expect(await refusal(() => tk.load(JSON.stringify(document)))).toMatch(/^model: /);
});

test("operations of a later release ask for an upgrade", async () => {
  const { checksum: _, ...document } = JSON.parse(traceEverything().toJSON());
  Object.assign(document.graph.nodes[0], { operator: "future", version: 2 });
  expect(await refusal(() => tk.load(JSON.stringify(document)))).toMatch(/^unsupported: .*version 2.*upgrade/);
});

test("tensors are saved to and loaded from safetensors and .npy", async () => {
  const at = scratch();
  const tensors = { weight: tk.tensor([[1.5, -2]], { dtype: "bfloat16" }), ids: tk.tensor([2n ** 60n]).add(1) };
  await tk.saveSafetensors(at("t.safetensors"), tensors, { metadata: { format: "pt" } });
  for (const form of [at("t.safetensors"), tk.encodeSafetensors(tensors)]) {
    const { weight, ids } = await tk.loadSafetensors(form, { device: "reference" });
    expect([weight.dtype, weight.device, weight.toArray(), ids.toArray()]).toEqual([
      "bfloat16",
      "reference",
      [[1.5, -2]],
      [2n ** 60n + 1n],
    ]);
  }
  const column = tk.tensor([[1, 2]]).transpose();
  await tk.saveNpy(at("t.npy"), column);
  for (const form of [at("t.npy"), tk.encodeNpy(column)])
    expect((await tk.loadNpy(form)).toArray()).toEqual([[1], [2]]);
  expect(await refusal(() => tk.encodeSafetensors({ a: [1] }))).toMatch(/^argument: .*"a" is no Tensor/);
});
