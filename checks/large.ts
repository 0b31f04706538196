/** `npm run check:large`: weights past 2 GB, as external data and as a saved program. It needs about 7 GB of memory. */

import assert from "node:assert/strict";
import { closeSync, openSync, statSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import * as tk from "tensorkiln";
import { node, type TensorSpec, writeModel } from "../test/onnx/write.ts";
import { scratch } from "./project.ts";

/** The first table is longer than 2^31 bytes, so the second begins past them. */
const [ROWS, COLUMNS] = [2 ** 19 + 3, 1024];
const ROW_BYTES = COLUMNS * 4;
const [FIRST_BYTES, SECOND_BYTES] = [ROWS * ROW_BYTES, 8 * ROW_BYTES];

const table = (offset: number, length: number): TensorSpec => ({
  dtype: "float32",
  shape: [length / ROW_BYTES, COLUMNS],
  bytes: new Uint8Array(0),
  external: { location: "tables.bin", offset, length },
});

const [model, saved] = [join(scratch, "model.onnx"), join(scratch, "model.tkp")];
writeFileSync(
  model,
  writeModel({
    inputs: { rows: ["int64", ["n"]] },
    outputs: ["sum"],
    constants: { first: table(0, FIRST_BYTES), second: table(FIRST_BYTES, SECOND_BYTES) },
    nodes: [
      node("Gather", ["first", "rows"], "a"),
      node("Gather", ["second", "rows"], "b"),
      node("Add", ["a", "b"], "sum"),
    ],
  }),
);

// Zeros, but for the first and last element of each table.
const data = openSync(join(scratch, "tables.bin"), "w");
for (const [i, offset] of [0, FIRST_BYTES - 4, FIRST_BYTES, FIRST_BYTES + SECOND_BYTES - 4].entries()) {
  writeSync(data, Float32Array.of(10 ** i), 0, 4, offset);
}
closeSync(data);

async function check(path: string): Promise<tk.Program> {
  const program = await tk.load(path, { device: "native" });
  const { sum } = await program.run({ rows: tk.tensor([0n, 5n, -1n]) });
  assert.deepEqual(sum.sum(1).toArray(), [101, 0, 1010]);
  return program;
}

const original = await check(model);
console.log(`ok   a model with ${(FIRST_BYTES / 1e9).toFixed(1)} GB of external data runs on ${original.device}`);
await original.save(saved);
const hash = original.hash();
original.dispose();
assert.equal((await check(saved)).hash(), hash);
console.log(`ok   saved as a .tkp file of ${(statSync(saved).size / 1e9).toFixed(1)} GB, it loads and runs alike`);
