/** SHA-256, from the host. */

import { createHash } from "node:crypto";

/** One update takes less than 2 GiB. */
const MAX_PIECE_BYTES = 2 ** 30;

/** Of a text in UTF-8, or of chunks of bytes one after another. In hexadecimal. */
export function sha256(contents: string | readonly Uint8Array[]): string {
  const hash = createHash("sha256");
  if (typeof contents === "string") return hash.update(contents).digest("hex");
  for (const chunk of contents) {
    for (let start = 0; start < chunk.length; start += MAX_PIECE_BYTES)
      hash.update(chunk.subarray(start, start + MAX_PIECE_BYTES));
  }
  return hash.digest("hex");
}
