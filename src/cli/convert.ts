/** `tensorkiln convert`. */

import { existsSync } from "node:fs";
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
import { saveOnnx } from "../program/onnx-file-node.ts";
import { readSource } from "../program/read.ts";
import type { Report } from "./report.ts";

export async function convert(model: string, path: string): Promise<Report> {
  const extension = extname(path).toLowerCase();
  // Swapped arguments must not overwrite a model.
  if (![".tkp", ".json", ".onnx"].includes(extension)) {
    throw new TensorkilnError("argument", `${path}: the output must end in .tkp, .json or .onnx`);
  }
  const source = await readSource(model);
  if (extension === ".onnx" && existsSync(path))
    throw new TensorkilnError("argument", `${path} exists, and may be the only copy of a model; remove it first`);
  requireSupported({ outputs: source.outputs, lacks: findUnsupported(source) });
  const saveProgram = async (): Promise<number> => {
    const chunks = extension === ".tkp" ? encodeProgram(source) : [new TextEncoder().encode(programToJson(source))];
    await writeAtomically(path, chunks);
    return totalLength(chunks);
  };
  const bytes = await (extension === ".onnx" ? saveOnnx(path, source) : saveProgram());
  return { json: () => ({ path, bytes, hash: hashOf(source) }), text: () => `Saved ${path} (${formatBytes(bytes)}).` };
}
