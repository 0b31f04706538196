/** `tensorkiln explain`. */

import { counted, formatBytes } from "../formats/quantities.ts";
import { formatSource } from "../formats/source-text.ts";
import { readSource } from "../program/read.ts";
import type { Stage } from "../runtime/device.ts";
import { type Report, section, table } from "./report.ts";
import { argumentsToJson, describeArguments, openRunner, type Setup, sampleArguments, trying } from "./setup.ts";

export async function explain(model: string, options: Setup & { readonly stage?: Stage | "source" }): Promise<Report> {
  const { stage } = options;
  const listed = (listing: string): Report => ({ json: () => ({ stage, listing }), text: () => listing.trimEnd() });
  if (stage === "source") return listed(formatSource(await readSource(model)));

  const runner = await openRunner(model, options);
  const { inputs } = runner.graph;
  const args = await sampleArguments(inputs, options);
  if (stage !== undefined) return listed(await trying(inputs, args, () => runner.listing(args, stage)));

  const explanation = await trying(inputs, args, () => runner.explain(args));
  const { kernels, routines, arenaBytes } = explanation;
  const { device } = runner.compiled;
  const rows = kernels.map(({ name, shape, flops, bytes }) => [
    name,
    shape.join("x"),
    flops > 0 ? (flops / 1e6).toFixed(2) : "",
    formatBytes(bytes),
  ]);
  const title = `${counted(kernels.length, "kernel")} on ${device.name} (${device.description})`;
  return {
    json: () => ({ device: device.name, inputs: argumentsToJson(inputs, args), ...explanation }),
    text: () =>
      [
        section("Inputs", describeArguments(inputs, args)),
        section(title, table([["kernel", "shape", "MFLOP", "memory"], ...rows], [2, 3])),
        section("Routines, which run in TypeScript", routines.join("\n")),
        `Intermediate values share ${formatBytes(arenaBytes)}.`,
      ].join("\n\n"),
  };
}
