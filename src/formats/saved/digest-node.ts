/** Checksums and base64, from the host. */

import { crc32 as zlibCrc32 } from "node:zlib";

/** It takes less than 2 GiB in a call. */
const MAX_PIECE_BYTES = 2 ** 30;

function* piecesOf(chunks: readonly Uint8Array[]): Generator<Uint8Array> {
  for (const chunk of chunks) {
    for (let start = 0; start < chunk.length; start += MAX_PIECE_BYTES) {
      yield chunk.subarray(start, start + MAX_PIECE_BYTES);
    }
  }
}

/** `before` is the checksum of what comes before the chunks. */
export function crc32(chunks: readonly Uint8Array[], before = 0): number {
  let checksum = before;
  for (const piece of piecesOf(chunks)) checksum = zlibCrc32(piece, checksum);
  return checksum;
}

export const toBase64 = (bytes: Uint8Array): string =>
  Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64");

/** A copy, since small buffers share a pool. */
export const fromBase64 = (text: string): Uint8Array => new Uint8Array(Buffer.from(text, "base64"));
