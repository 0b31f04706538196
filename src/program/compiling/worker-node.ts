/** The whole program of the thread that compiles. It answers jobs in the order in which they come. */

import { parentPort } from "node:worker_threads";
import { provideSpirv } from "../../compile/shaders.ts";
import type { SourceGraph } from "../../graph/source.ts";
import type { Image } from "../../image/image.ts";
import type { Stages } from "../../stages.ts";
import { compileOutline } from "./compiler.ts";
import { answerFrom, type Job, type Report } from "./messages.ts";
import { suspendOptimizer } from "./optimizer-node.ts";
import { graphOf, type Outline } from "./outline.ts";
import { rehearse } from "./rehearsal-node.ts";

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

const send = (report: Report): void => parentPort?.postMessage(report);

async function answer({ outline, outlineId: id, request, wantsPacking }: Job): Promise<void> {
  const { target } = request;
  if (target.kind === "gpu") provideSpirv(await import("../../backends/spirv/translate.ts"));
  const onPacking = wantsPacking ? (image: Image) => send({ kind: "packing", image }) : undefined;
  send(
    answerFrom(() => {
      if (latest?.id !== id) latest = { id, outline, graph: graphOf(outline) };
      return finish(compileOutline(latest.outline, request, latest.graph, onPacking));
    }),
  );
}

let rehearsal: ReturnType<typeof rehearse> | undefined = rehearse();

/** A step at a time, until that is over or the first job has come. */
function rehearseOn(): void {
  if (rehearsal?.next().done === false) setImmediate(rehearseOn);
}

function take(job: Job): void {
  rehearsal = undefined;
  answering = answering.then(() => answer(job));
}

setImmediate(rehearseOn);
parentPort?.on("message", take);
