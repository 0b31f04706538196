/** The whole program of the thread that compiles. It answers jobs in the order in which they come. */

import { parentPort } from "node:worker_threads";
import * as spirv from "../../backends/spirv/translate.ts";
import { provideSpirv } from "../../compile/shaders.ts";
import type { SourceGraph } from "../../graph/source.ts";
import { atOnce } from "../../stages.ts";
import { answerFrom, type Job } from "./messages.ts";
import { compileOutline, graphOf, type Outline } from "./outline.ts";

provideSpirv(spirv);

let latest: { readonly id: number; readonly outline: Outline; readonly graph: SourceGraph } | undefined;

parentPort?.on("message", ({ outline, outlineId: id, request }: Job) => {
  const answer = answerFrom(() => {
    if (latest?.id !== id) latest = { id, outline, graph: graphOf(outline) };
    return atOnce(compileOutline(latest.outline, latest.graph, request));
  });
  parentPort?.postMessage(answer);
});
