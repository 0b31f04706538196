/** `tensorkiln convert`. */

import { extname } from "node:path";
import { TensorkilnError } from "../error.ts";
import { totalLength } from "../formats/bytes.ts";
import { writeAtomically } from "../formats/files-node.ts";
import { formatBytes } from "../formats/quantities.ts";
import { encodeProgram } from "../formats/saved/binary.ts";
import { hashOf } from "../formats/saved/hash.ts";
import { programToJson } from "../formats/saved/json.ts";
import { findUnsupported } from "../onnx/support.ts";
import { requireSupported } from "../program/model.ts";
import { readSource } from "../program/read.ts";
import type { Report } from "./report.ts";

export async function convert(model: string, path: string): Promise<Report> {
  const extension = extname(path).toLowerCase();
  // Swapped arguments must not overwrite a model.
  if (extension !== ".tkp" && extension !== ".json") {
    throw new TensorkilnError("argument", `${path}: the output must end in .tkp or .json`);
  }
  const source = await readSource(model);
  requireSupported({ outputs: source.outputs, lacks: findUnsupported(source) });
  const chunks = extension === ".tkp" ? encodeProgram(source) : [new TextEncoder().encode(programToJson(source))];
  await writeAtomically(path, chunks);
  const bytes = totalLength(chunks);
  return { json: () => ({ path, bytes, hash: hashOf(source) }), text: () => `Saved ${path} (${formatBytes(bytes)}).` };
}
