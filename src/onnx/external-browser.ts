/** In a browser no model has a path, and so no files beside it. Those beside a URL are fetched before parsing. */

import { TensorkilnError } from "../error.ts";
import type { ExternalReader } from "./tensor.ts";

export const externalDataBeside = (): ExternalReader => (location) => {
  throw new TensorkilnError("io", `a browser cannot read the file ${location}; pass it in the externalData option`);
};
