/**
 * The optional packages, which hold binaries, and are loaded only by the devices that need them. A user's bundler must not see
 * these imports: it would stop at a package that is absent, or at a binary.
 */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type * as Exports from "koffi";
import { TensorkilnError } from "../error.ts";
import { reasonOf } from "./slowdown.ts";

export type Koffi = typeof Exports;

const { createRequire } = process.getBuiltinModule("node:module");

/**
 * Looks from this file, which a bundle in CommonJS knows by another name, and then from the main script, since a bundler may put
 * the place where this file was built in `import.meta.url`. It never looks in the working folder, which anyone may have filled.
 */
export function resolveOptional(name: string): string {
  const places = [() => import.meta.url, () => __filename, () => process.argv[1]];
  let failure: unknown;
  for (const place of places) {
    try {
      return createRequire(place()).resolve(name);
    } catch (error) {
      // Any other error means that this host has no such place.
      if ((error as NodeJS.ErrnoException).code === "MODULE_NOT_FOUND" || failure === undefined) failure = error;
    }
  }
  throw failure;
}

export function requireOptional(name: string): unknown {
  const path = resolveOptional(name);
  return createRequire(path)(path);
}

declare const __non_webpack_require__: NodeJS.Require;

/**
 * Next.js copies to a standalone build the files that it sees a server use, and it cannot follow `requireOptional`. So this uses
 * koffi's in ways that it can: by `require` for webpack, and by path for Turbopack. The paths start from a folder of dist/.
 */
function mentionKoffi(file: string): void {
  __non_webpack_require__("koffi");
  __non_webpack_require__("@koromix/koffi-linux-x64/linux_x64/koffi.node");
  __non_webpack_require__("@koromix/koffi-linux-x64/musl_x64/koffi.node");
  __non_webpack_require__("@koromix/koffi-linux-arm64/linux_arm64/koffi.node");
  __non_webpack_require__("@koromix/koffi-linux-arm64/musl_arm64/koffi.node");
  readFileSync(join(__dirname, "../../../koffi", file));
  readFileSync(join(__dirname, "../../../@koromix", file));
}

export function loadKoffi(user: string): Koffi {
  // Never true, but a bundler cannot tell.
  if (process.pid < 0) mentionKoffi(process.title);
  try {
    return requireOptional("koffi") as Koffi;
  } catch (cause) {
    const message = `${user} needs the optional package "koffi", which could not be loaded: ${reasonOf(cause)}`;
    throw new TensorkilnError("device", message, { cause });
  }
}
