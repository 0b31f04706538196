/**
 * `npm run check:minified -- DIR`: the browser build drops methods and renames properties, so this runs a folder of cases
 * in ONNX's test layout through it. Each must give the bits, or the error, that Node's build gives on `wasm`.
 */

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as forNode from "tensorkiln";
import { elementsOf } from "../../src/graph/data.ts";
import { parseTensorProto } from "../../src/onnx/tensor.ts";

// All that the build needs of a browser, on one thread.
Object.defineProperty(globalThis, "navigator", { value: { hardwareConcurrency: 1 } });
const forBrowser: typeof forNode = await import(new URL("../../dist/browser/index.js", import.meta.url).href);

async function outcomeOf(tk: typeof forNode, folder: string): Promise<object | string> {
  try {
    const loaded = await tk.load(readFileSync(join(folder, "model.onnx")), { device: "reference" });
    using program = await tk.load(loaded.encode(), { device: "wasm", threads: 1, seed: 1 });
    const feeds = program.inputs.map(({ name }, i) => {
      const { data } = parseTensorProto(readFileSync(join(folder, "test_data_set_0", `input_${i}.pb`)));
      return [name, tk.tensor(elementsOf(data), { shape: data.shape, dtype: data.dtype, device: "wasm" })];
    });
    const outputs = Object.values(await program.run(Object.fromEntries(feeds)));
    return [program.hash(), await Promise.all(outputs.map(async (output) => [output.shape, await output.data()]))];
  } catch (error) {
    return String(error);
  }
}

const [root] = process.argv.slice(2);
const cases = readdirSync(root, { withFileTypes: true }).filter((entry) => entry.isDirectory());
let ran = 0;
for (const { name } of cases) {
  const expected = await outcomeOf(forNode, join(root, name));
  assert.deepEqual([name, await outcomeOf(forBrowser, join(root, name))], [name, expected]);
  if (typeof expected === "object") ran++;
}
assert(ran > cases.length / 2, `only ${ran} cases ran`);
console.log(`The builds agree on ${ran} results and ${cases.length - ran} errors.`);
