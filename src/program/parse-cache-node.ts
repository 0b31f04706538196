/**
 * Spares a later process the parsing of an ONNX file.
 *
 * The parser never looks into the bytes of a large tensor. So two files that agree in all their other bytes parse alike,
 * and the cache can hold the result, with the places of the tensors in the file.
 */

import { sha256 } from "#host/formats/sha256";
import type { TensorData } from "../graph/data.ts";
import { openCache, type Slot } from "../variants/cache/cache.ts";
import { type Description, isLarge } from "./model.ts";

/** A tensor's bytes are a part of the file, or else were decoded from it. */
type Placed = Omit<TensorData, "bytes"> &
  ({ readonly start: number; readonly end: number } | { readonly bytes: Uint8Array });

interface Parse {
  /** Of the file without its large tensors. */
  readonly digest: string;
  readonly description: Description;
  readonly tensors: readonly Placed[];
}

/** A smaller file is parsed in less time than the cache takes. */
const MIN_FILE_BYTES = 2 ** 18;

export const parseCacheFor = (fileBytes: number): ParseCache | undefined =>
  fileBytes >= MIN_FILE_BYTES ? new ParseCache(fileBytes) : undefined;

/** The entry for one file. Until that has been read, only its size tells it from others. */
class ParseCache {
  private readonly slot: Slot<Parse | "unkept"> | undefined;
  private readonly entry: Parse | "unkept" | undefined;

  constructor(fileBytes: number) {
    this.slot = openCache()?.slot("parse", fileBytes);
    this.entry = this.slot?.readSync();
  }

  /** Whether a file of this size has been loaded before, so that its variants are likely to be in the cache too. */
  get isKnown(): boolean {
    return this.entry !== undefined;
  }

  recall(file: Uint8Array): readonly [Description, TensorData[]] | undefined {
    const parse = this.entry;
    if (typeof parse !== "object" || digestOf(file, parse.tensors) !== parse.digest) return undefined;
    const dataOf = ({ dtype, shape, ...place }: Placed): TensorData => ({
      dtype,
      shape,
      bytes: "bytes" in place ? place.bytes : file.subarray(place.start, place.end),
    });
    return [parse.description, parse.tensors.map(dataOf)];
  }

  /** Without `file`, which must be all that the tensors came from, only the load itself is noted. */
  keep(file: Uint8Array | undefined, description: Description, tensors: readonly TensorData[]): void {
    const isInFile = ({ bytes }: TensorData): boolean => bytes.buffer === file?.buffer;
    if (!this.slot) return;
    if (!file || tensors.some((data) => isLarge(data) && !isInFile(data))) {
      if (!this.isKnown) this.slot.write("unkept");
      return;
    }
    const placed = tensors.map((data): Placed => {
      const { dtype, shape, bytes } = data;
      const start = bytes.byteOffset - file.byteOffset;
      return isInFile(data)
        ? { dtype, shape, start, end: start + bytes.length }
        : { dtype, shape, bytes: bytes.slice() };
    });
    this.slot.write({ digest: digestOf(file, placed), description, tensors: placed });
  }
}

function digestOf(file: Uint8Array, tensors: readonly Placed[]): string {
  const holes = tensors.flatMap((data) => (isLarge(data) && "start" in data ? data : []));
  holes.sort((a, b) => a.start - b.start);
  return sha256([...holes, undefined].map((hole, i) => file.subarray(holes[i - 1]?.end, hole?.start)));
}
