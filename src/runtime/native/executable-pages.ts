/** Machine code in memory. Its pages are written first and made executable afterward, and are never both. */

import { TensorkilnError } from "../../error.ts";
import type { Routines } from "../../image/support.ts";
import { roundUp } from "../alignment.ts";
import { mapPages, type System } from "./system-node.ts";

export interface Pages {
  readonly address: number;
  readonly length: number;
  free(): void;
}

/** `room` is for what follows the code's pages in the same mapping, and stays writable. */
export function mapCode(system: System, code: Uint8Array, room = 0): Pages {
  const { os } = system;
  const length = roundUp(code.length, os.pageBytes);
  const address = mapPages(system, length + room);
  const free = (): void => os.unmap(address, length + room);
  system.copy(address, code, code.length);
  if (os.protect(address, length, "execute")) return { address, length, free };
  free();
  throw new TensorkilnError("device", "the system refuses executable memory to this process");
}

/** Gives the routines' addresses. Their pages are never freed. */
export function mapRoutines<Name extends string>(
  system: System,
  { bytes, entries }: Routines<Name>,
): Record<Name, number> {
  const { address } = mapCode(system, bytes);
  const addresses = Object.entries<number>(entries).map(([name, offset]) => [name, address + offset]);
  return Object.fromEntries(addresses);
}
