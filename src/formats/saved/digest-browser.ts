/** Checksums, hashes and base64, from libraries, since a browser's own hashes are asynchronous. */

import { sha256 as digest } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import base64 from "base64-js";
import crc from "crc-32";

/** `before` is the checksum of what comes before the chunks. */
export const crc32 = (chunks: readonly Uint8Array[], before = 0): number =>
  chunks.reduce((checksum, chunk) => crc.buf(chunk, checksum), before) >>> 0;

/** In hexadecimal. */
export const sha256 = (bytes: Uint8Array): string => bytesToHex(digest(bytes));

export const toBase64 = (bytes: Uint8Array): string => base64.fromByteArray(bytes);

/** Text that was cut off gives too few bytes, as in Node, and no error. */
export const fromBase64 = (text: string): Uint8Array =>
  base64.toByteArray(text.padEnd(4 * Math.ceil(text.length / 4), "="));
