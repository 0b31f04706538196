/** `tensorkiln cache`. */

import { existsSync } from "node:fs";
import { TensorkilnError } from "../error.ts";
import { counted, formatBytes } from "../formats/quantities.ts";
import { CacheFolder } from "../variants/cache/folder-node.ts";
import { openStore } from "../variants/cache/store-node.ts";
import type { Report } from "./report.ts";

export function openCacheFolder(): CacheFolder {
  const store = openStore();
  if (store instanceof CacheFolder) return store;
  throw new TensorkilnError("argument", "the cache is off; set TENSORKILN_CACHE to a folder");
}

/** Turns what the system refuses into an `io` error. */
export function usingFolder<Result>({ path }: CacheFolder, act: () => Result): Result {
  try {
    return act();
  } catch (cause) {
    throw new TensorkilnError("io", `cannot use the cache in ${path}: ${(cause as Error).message}`, { cause });
  }
}

export async function cache({ clear = false }: { readonly clear?: boolean }): Promise<Report> {
  if (!clear && !openStore())
    return { json: () => ({ path: null, entries: 0, bytes: 0 }), text: () => "The cache is off." };
  const folder = openCacheFolder();
  const { path, maxBytes } = folder;
  const files = usingFolder(folder, () => {
    if (!clear && existsSync(path)) folder.requirePrivate();
    const found = folder.files();
    if (clear) folder.clear();
    return found;
  });
  const bytes = files.reduce((total, file) => total + file.bytes, 0);
  const contents = `${counted(files.length, "file")}, ${formatBytes(bytes)}`;
  return {
    json: () => ({ path, entries: files.length, bytes }),
    text: () =>
      clear ? `Removed ${contents}, from ${path}.` : `${path} holds ${contents} of at most ${formatBytes(maxBytes)}.`,
  };
}
