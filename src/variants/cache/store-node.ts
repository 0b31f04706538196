/** Which folder holds the cache. */

import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import type { Store } from "./cache.ts";
import { CacheFolder } from "./folder-node.ts";

let current: CacheFolder | undefined;

/** The folder that `TENSORKILN_CACHE` names, or else the user's own. Undefined if that says `off`, or there is no home. */
export function openStore(): Store | undefined {
  const path = chosenPath();
  if (path !== current?.path) current = path === undefined ? undefined : new CacheFolder(path);
  return current;
}

function chosenPath(): string | undefined {
  try {
    const { TENSORKILN_CACHE: named } = process.env;
    if (named) return named.toLowerCase() === "off" ? undefined : resolve(named);
    const folder = userCacheFolder();
    // An empty HOME would make it relative to the working directory.
    return isAbsolute(folder) ? join(folder, "tensorkiln", "images") : undefined;
  } catch {
    // A user may have no home, and a sandbox may hide it.
    return undefined;
  }
}

function userCacheFolder(): string {
  const { XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (process.platform === "win32") return LOCALAPPDATA || join(homedir(), "AppData", "Local");
  if (XDG_CACHE_HOME && isAbsolute(XDG_CACHE_HOME)) return XDG_CACHE_HOME;
  return process.platform === "darwin" ? join(homedir(), "Library", "Caches") : join(homedir(), ".cache");
}
