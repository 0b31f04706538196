/** ONNX Runtime's settings, in our own copy of its common package. */

import { env as common, type Env } from "onnxruntime-common";

const { common: version } = common.versions;

export const env: Env = Object.assign(common, {
  // Clients read these to learn which API they have.
  versions: { common: version, node: version, web: version },
  // Where no path is set, transformers.js downloads that version of ONNX Runtime's WebAssembly. We load nothing from it.
  wasm: { wasmPaths: "./" },
});
