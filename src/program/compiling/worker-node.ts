/** The whole program of the thread that compiles. It answers jobs in the order in which they come. */

import { parentPort } from "node:worker_threads";
import { provideSpirv } from "../../compile/shaders.ts";
import type { SourceGraph } from "../../graph/source.ts";
import { wasmTarget } from "../../image/target.ts";
import { atOnce } from "../../stages.ts";
import { compileOutline } from "./compiler.ts";
import { answerFrom, type Job } from "./messages.ts";
import { graphOf, type Outline } from "./outline.ts";
import { rehearse } from "./rehearsal.ts";

let latest: { readonly id: number; readonly outline: Outline; readonly graph: SourceGraph } | undefined;
let answering: Promise<void> | undefined;

async function answer({ outline, outlineId: id, request }: Job): Promise<void> {
  const { target } = request;
  if (target.kind === "gpu") provideSpirv(await import("../../backends/spirv/translate.ts"));
  parentPort?.postMessage(
    answerFrom(() => {
      if (latest?.id !== id) latest = { id, outline, graph: graphOf(outline) };
      return atOnce(compileOutline(latest.outline, request, latest.graph));
    }),
  );
}

parentPort?.on("message", (job: Job) => {
  answering = Promise.resolve(answering).then(() => answer(job));
});

const isNative = process.platform === "linux" && process.arch === "x64";
const rehearsal = rehearse(
  isNative ? { kind: "x64", isa: "avx2" } : wasmTarget({ relaxedSimd: true, sharedMemory: true }),
);

/** One stage in each turn of the event loop, so that a job ends it soon. */
function practise(): void {
  if (!answering && !rehearsal.next().done) setImmediate(practise);
}

setImmediate(practise);
