/** In a browser no model has a path, and so no files beside it. Those beside a URL are fetched. */

import { TensorkilnError } from "../error.ts";
import type { ExternalRange } from "./tensor.ts";

export async function readBeside(_model: string, { location }: ExternalRange): Promise<Uint8Array> {
  throw new TensorkilnError("io", `a browser cannot read the file ${location}; pass it in the externalData option`);
}
