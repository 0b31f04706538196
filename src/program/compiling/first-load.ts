/** Starts the compiler's thread while a model's file is still being read, unless the cache is likely to make it needless. */

import { expectJob } from "#host/program/compiling/thread";
import { openCache } from "../../variants/cache/cache.ts";

/** A smaller file is read in less time than is worth overlapping, and may not need the thread at all. */
const MIN_FILE_BYTES = 2 ** 20;

/** Notes a load, and guesses whether it is the model's first. Before a file is read, only its size tells it from others. */
export function isFirstLoad(fileBytes: number): boolean {
  if (fileBytes < MIN_FILE_BYTES) return false;
  const loaded = openCache()?.slot<true>("loaded", fileBytes);
  if (loaded?.readSync()) return false;
  loaded?.write(true);
  return true;
}

export function prepareToCompile(fileBytes: number): void {
  if (isFirstLoad(fileBytes)) expectJob();
}
