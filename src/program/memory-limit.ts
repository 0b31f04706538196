/** The `memoryLimit` option, which programs and sessions share. */

import { TensorkilnError } from "../error.ts";
import { MAX_MEMORY } from "../graph/limits.ts";
import { spell } from "../tensor/plain-data.ts";

export function memoryLimitOf({ memoryLimit }: { readonly memoryLimit?: number }): number | undefined {
  if (memoryLimit === undefined) return undefined;
  if (typeof memoryLimit === "number" && memoryLimit >= 0) return Math.min(memoryLimit, MAX_MEMORY);
  throw new TensorkilnError("argument", `memoryLimit must be a number of bytes, not ${spell(memoryLimit)}`);
}
