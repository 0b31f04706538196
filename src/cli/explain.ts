/** `tensorkiln explain`. */

import { basename } from "node:path";
import type { Stage } from "../compile/inspect.ts";
import { TensorkilnError } from "../error.ts";
import { documentOf } from "../explorer/document-node.ts";
import { explore } from "../explorer/explore.ts";
import { type Limits, measureLimits } from "../explorer/roofline.ts";
import { writeAtomically } from "../formats/files-node.ts";
import { counted, formatBytes } from "../formats/quantities.ts";
import { formatSource } from "../formats/source-text.ts";
import { readSource } from "../program/read.ts";
import { abridged, listed, type Report, section, table } from "./report.ts";
import { argumentsToJson, describeArguments, openRunner, type Setup, sampleArguments, trying } from "./setup.ts";

interface ExplainOptions extends Setup {
  readonly stage?: Stage | "source";
  readonly html?: string;
}

export async function explain(model: string, options: ExplainOptions): Promise<Report> {
  const { stage, html } = options;
  if (html !== undefined) return writePage(model, html, options);
  const printed = (listing: string): Report => ({ json: () => ({ stage, listing }), text: () => listing.trimEnd() });
  if (stage === "source") return printed(formatSource(await readSource(model)));

  const runner = await openRunner(model, options);
  const { inputs } = runner.model;
  const args = await sampleArguments(inputs, options);
  if (stage !== undefined) return printed(await trying(inputs, args, () => runner.inspect(args).listing(stage)));

  const explanation = await trying(inputs, args, () => runner.inspect(args).explain());
  const { kernels, routines, arenaBytes } = explanation;
  const { device } = runner.compiled;
  const rows = kernels.map(({ name, shape, flops, bytes, operators, nodes, weights }) => [
    name,
    shape.join("x"),
    flops > 0 ? (flops / 1e6).toFixed(2) : "",
    formatBytes(bytes),
    listed(operators),
    abridged(nodes.toReversed()),
    abridged(weights),
  ]);
  const title = `${counted(kernels.length, "kernel")} on ${device.name} (${device.description})`;
  return {
    json: () => ({ device: device.name, inputs: argumentsToJson(inputs, args), ...explanation }),
    text: () =>
      [
        section("Inputs", describeArguments(inputs, args)),
        section(
          title,
          table(
            [["kernel", "shape", "MFLOP", "memory", "operators", "nodes, from the last", "weights"], ...rows],
            [2, 3],
          ),
        ),
        section("Routines, which run in TypeScript", routines.join("\n")),
        `Intermediate values share ${formatBytes(arenaBytes)}.`,
      ].join("\n\n"),
  };
}

async function writePage(model: string, path: string, setup: Setup): Promise<Report> {
  // Swapped arguments must not overwrite a model.
  if (!/\.html?$/i.test(path)) throw new TensorkilnError("argument", `${path}: the page's name must end in .html`);
  const runner = await openRunner(model, setup);
  const { inputs } = runner.model;
  const args = await sampleArguments(inputs, setup);
  // A page gets passed around, so it names neither the model's folder nor a URL's query.
  const title = basename(model.replace(/^(\w+:\/\/[^?#]*).*/, "$1"));
  const measure = (): Promise<Limits> => measureLimits(runner.compiled.device, runner.threads);
  const exploration = await trying(inputs, args, () => explore(title, runner, args, measure));
  runner.dispose();

  const page = new TextEncoder().encode(await documentOf(exploration));
  await writeAtomically(path, [page]);
  const [bytes, kernels] = [page.length, exploration.timings.length];
  return {
    json: () => ({ path, bytes, kernels }),
    text: () =>
      `Saved ${path} (${formatBytes(bytes)}), which shows ${counted(kernels, "kernel")}. Open it in a browser.`,
  };
}
