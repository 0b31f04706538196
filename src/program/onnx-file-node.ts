/** Saves a program as an ONNX model. */

import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { totalLength } from "../formats/bytes.ts";
import { writeAtomically } from "../formats/files-node.ts";
import type { SourceGraph } from "../graph/source.ts";
import { isTraced } from "./compiling/outline.ts";

/** The most that a protocol buffer can hold. */
const MAX_MESSAGE_BYTES = 2 ** 31 - 1;

/** Beyond `mostBytes`, the weights go in a file beside it, whose name has `.data` added. Gives the bytes of both. */
export async function saveOnnx(
  location: string | URL,
  source: SourceGraph,
  mostBytes: number = MAX_MESSAGE_BYTES,
): Promise<number> {
  const [{ encodeOnnx }, { translate }, { decodeTraced }] = await Promise.all([
    import("../onnx/export/encode.ts"),
    import("../onnx/export/translate.ts"),
    import("../tensor/traced/expand.ts"),
  ]);
  const graph = isTraced(source) ? translate(decodeTraced(source), source) : source;
  const path = String(location).startsWith("file:") ? fileURLToPath(location) : location;
  let { model, data } = encodeOnnx(graph);
  if (totalLength(model) > mostBytes) {
    ({ model, data } = encodeOnnx(graph, `${basename(String(path))}.data`));
    await writeAtomically(`${path}.data`, data);
  }
  await writeAtomically(path, model);
  return totalLength([...model, ...data]);
}
