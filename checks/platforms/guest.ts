/** Runs on the emulated platform: `guest.mjs JOB`, where JOB is a serialised list of models and their calls. It writes the outputs back. */

import { readFileSync, writeFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import type { Tensors } from "../../bench/models.ts";
import * as ort from "../../src/ort/index.ts";
import { inTurn, withSessions } from "../sessions.ts";

export interface Job {
  readonly model: string;
  readonly calls: readonly Tensors[];
  readonly threads: number;
}

const [path] = process.argv.slice(2);
const outputs: Tensors[][] = [];
for (const { model, calls, threads } of deserialize(readFileSync(path)) as Job[]) {
  const results = await withSessions(ort, "native", threads, async (open) => inTurn(await open(model), calls));
  outputs.push(
    results.map((result) =>
      Object.fromEntries(Object.entries(result).map(([name, { type, dims, data }]) => [name, { type, dims, data }])),
    ),
  );
}
writeFileSync(path, serialize(outputs));
