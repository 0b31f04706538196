/** The whole program of the thread that compiles. It answers jobs in the order in which they come. */

import { parentPort } from "node:worker_threads";
import { provideSpirv } from "../../compile/shaders.ts";
import type { SourceGraph } from "../../graph/source.ts";
import type { Stages } from "../../stages.ts";
import { compileOutline } from "./compiler.ts";
import { answerFrom, type Job } from "./messages.ts";
import { suspendOptimizer } from "./optimizer-node.ts";
import { graphOf, type Outline } from "./outline.ts";

/** For how long the compiler runs before optimising it is likely to pay. */
const UNOPTIMIZED_MILLISECONDS = 1000;

const resumeOptimizer = suspendOptimizer();
let spent = 0;
let latest: { readonly id: number; readonly outline: Outline; readonly graph: SourceGraph } | undefined;
let answering: Promise<void> = Promise.resolve();

function finish<Result>(stages: Stages<Result>): Result {
  for (;;) {
    const start = performance.now();
    const stage = stages.next();
    spent += performance.now() - start;
    if (spent > UNOPTIMIZED_MILLISECONDS) resumeOptimizer();
    if (stage.done) return stage.value;
  }
}

async function answer({ outline, outlineId: id, request }: Job): Promise<void> {
  const { target } = request;
  if (target.kind === "gpu") provideSpirv(await import("../../backends/spirv/translate.ts"));
  parentPort?.postMessage(
    answerFrom(() => {
      if (latest?.id !== id) latest = { id, outline, graph: graphOf(outline) };
      return finish(compileOutline(latest.outline, request, latest.graph));
    }),
  );
}

parentPort?.on("message", (job: Job) => {
  answering = answering.then(() => answer(job));
});
