import base64 from "base64-js";
import crc from "crc-32";

/** `before` is the checksum of what comes before the chunks. */
export const crc32 = (chunks: readonly Uint8Array[], before = 0): number =>
  chunks.reduce((checksum, chunk) => crc.buf(chunk, checksum), before) >>> 0;

export const toBase64 = (bytes: Uint8Array): string => base64.fromByteArray(bytes);

/** Text that was cut off gives too few bytes, as in Node, and no error. */
export const fromBase64 = (text: string): Uint8Array =>
  base64.toByteArray(text.padEnd(4 * Math.ceil(text.length / 4), "="));
