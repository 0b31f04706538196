/** SHA-256, from a library, since a browser's own is asynchronous. */

import { sha256 as algorithm } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";

/** Of a text in UTF-8, or of chunks of bytes one after another. In hexadecimal. */
export function sha256(contents: string | readonly Uint8Array[]): string {
  const chunks = typeof contents === "string" ? [new TextEncoder().encode(contents)] : contents;
  return bytesToHex(chunks.reduce((hash, chunk) => hash.update(chunk), algorithm.create()).digest());
}
