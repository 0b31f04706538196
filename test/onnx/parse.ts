/** The parser with no pauses. */

import * as model from "../../src/onnx/model.ts";
import { atOnce } from "../../src/stages.ts";

export const parseOnnx = (bytes: Uint8Array) => atOnce(model.parseOnnx(bytes));
