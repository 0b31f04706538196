/** koffi, which is optional, and is loaded only by the devices that need it. */

import { createRequire } from "node:module";
import type * as Exports from "koffi";
import { TensorkilnError } from "../error.ts";
import { reasonOf } from "./slowdown.ts";

export type Koffi = typeof Exports;

export function loadKoffi(user: string): Koffi {
  try {
    return createRequire(import.meta.url)("koffi");
  } catch (cause) {
    const message = `${user} needs the optional package "koffi", which could not be loaded: ${reasonOf(cause)}`;
    throw new TensorkilnError("device", message, { cause });
  }
}
