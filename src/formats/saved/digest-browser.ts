import crc from "crc-32";

/** `before` is the checksum of what comes before the chunks. */
export const crc32 = (chunks: readonly Uint8Array[], before = 0): number =>
  chunks.reduce((checksum, chunk) => crc.buf(chunk, checksum), before) >>> 0;

/** Few enough to be the arguments of a call, and a multiple of 3, so that only the last piece is padded. */
const PIECE_BYTES = 3 * 4096;

export function toBase64(bytes: Uint8Array): string {
  let text = "";
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
    text += btoa(Reflect.apply(String.fromCharCode, undefined, bytes.subarray(start, start + PIECE_BYTES)));
  }
  return text;
}

/** As in Node, text that is damaged or was cut off is no error, and gives too few bytes. */
export function fromBase64(text: string): Uint8Array {
  const digits = text
    .replaceAll("-", "+")
    .replaceAll("_", "/")
    .replace(/[^A-Za-z0-9+/]/g, "");
  // One digit alone holds no whole byte.
  const binary = atob(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}
