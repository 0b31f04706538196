/** `npm run check:package`: the package works when it is installed from a tarball or a git URL, with or without koffi. */

import assert from "node:assert/strict";
import { existsSync, lstatSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { openDevice } from "../src/devices/devices.ts";
import { node, tensor, writeModel } from "../test/onnx/write.ts";
import { install, pack, runScript, scratch, shell } from "./project.ts";

const MAX_INSTALLED_BYTES = 15e6;

const [model, input] = [join(scratch, "model.onnx"), join(scratch, "x.json")];
writeFileSync(input, "[[1, 2], [3, -4]]");
writeFileSync(
  model,
  writeModel({
    inputs: { x: ["float32", ["n", 2]] },
    outputs: { y: ["float32", ["n", 3]] },
    constants: { w: tensor("float32", [2, 3], [1, 2, 3, 4, 5, -6]) },
    nodes: [node("MatMul", ["x", "w"], "product"), node("Relu", ["product"], "y")],
  }),
);

function checkInstallation(how: string, project: string, device: string | undefined): void {
  const output = shell(project, "npx", "--no", "tensorkiln", "run", model, "--input", `x=${input}`, "--json");
  const y = { dtype: "float32", shape: [2, 3], data: [9, 12, 0, 0, 0, 33] };
  assert.deepEqual(JSON.parse(output), { device, outputs: { y } });

  const modules = join(project, "node_modules");
  const files = readdirSync(modules, { recursive: true, encoding: "utf8" }).map((file) =>
    lstatSync(join(modules, file)),
  );
  const bytes = files.reduce((sum, { size, blocks }) => sum + Math.max(size, blocks * 512), 0);
  assert(bytes < MAX_INSTALLED_BYTES, `installed ${how}, it takes ${bytes} bytes`);
  console.log(`ok   ${how}: the command line runs a model on ${device}; ${(bytes / 1e6).toFixed(1)} MB on disk`);
}

const ENTRIES_SCRIPT = `
const assert = require("node:assert/strict");
(async () => {
  for (const entry of ["tensorkiln", "tensorkiln/ort", "tensorkiln/kernel", "tensorkiln/spirv"]) {
    const imported = await import(entry);
    for (const [name, value] of Object.entries(imported)) assert.equal(require(entry)[name], value);
  }
  const [tk, k, ort] = [require("tensorkiln"), require("tensorkiln/kernel"), require("tensorkiln/ort")];
  await assert.rejects(ort.InferenceSession.create("absent.onnx"), tk.TensorkilnError);
  assert.throws(() => require("tensorkiln/spirv").parse(new Uint8Array(8)), tk.TensorkilnError);
  const negated = k.unary("neg", k.load(0, { shape: [2], strides: [1], offset: 0 }, "float32"));
  assert.deepEqual(k.apply(negated, [tk.tensor([1, 2])]).add(1).toArray(), [0, -1]);
  const saved = await tk.load((await tk.load(process.argv[2])).encode());
  assert.deepEqual((await saved.run({ x: tk.tensor([[1, 2]]) })).y.toArray(), [[9, 12, 0]]);
})();`;

const TYPES_SCRIPT = `
import * as tk from "tensorkiln";
import * as k from "tensorkiln/kernel";
import { InferenceSession, Tensor } from "tensorkiln/ort";
const options: InferenceSession.SessionOptions = { intraOpNumThreads: 1 };
const session: InferenceSession = await InferenceSession.create("model.onnx", options);
export const outputs: Record<string, Tensor> = await session.run({ x: new Tensor("float32", [1]) });
const program: tk.Program = await tk.load("model.onnx");
export const shape: readonly number[] = program.runSync({ x: k.apply(k.constant(2, "float32"), []) }).y.shape;
// @ts-expect-error A number is no model.
await tk.load(1);`;

const cpu = openDevice("cpu").name;
const dependencies = { tensorkiln: `file:${pack(".")}` };

const packed = install("packed", { dependencies }, "--ignore-scripts");
checkInstallation("from a tarball", packed, cpu);
const { scripts } = JSON.parse(readFileSync(join(packed, "node_modules/tensorkiln/package.json"), "utf8"));
assert(!Object.keys(scripts).some((name) => name.endsWith("install")), "a script runs when the package is installed");
runScript(packed, "entries.cjs", ENTRIES_SCRIPT, model);
console.log("ok   require and import give one copy of each entry");
writeFileSync(join(packed, "types.mts"), TYPES_SCRIPT);
shell(packed, resolve("node_modules/.bin/tsc"), "--noEmit", "--strict", "--module", "nodenext", "types.mts");
console.log("ok   the declarations compile in a strict project");

const portable = install("portable", { dependencies }, "--omit=optional");
assert(!existsSync(join(portable, "node_modules/koffi")), "koffi was installed");
checkInstallation("without koffi", portable, "wasm");

// This one installs the last commit, and builds it.
const url = `git+${pathToFileURL(resolve("."))}`;
checkInstallation("from a git URL", install("cloned", { dependencies: { tensorkiln: url } }), cpu);
