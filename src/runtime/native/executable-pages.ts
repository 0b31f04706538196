/** Machine code in memory. Its pages are written first and made executable afterward, and are never both. */

import { TensorkilnError } from "../../error.ts";
import type { Routines } from "../../image/support.ts";
import type { System } from "./system-node.ts";

export interface Pages {
  readonly address: number;
  free(): void;
}

export function mapCode(system: System, code: Uint8Array): Pages {
  const address = system.map(code.length);
  const free = (): void => system.unmap(address, code.length);
  system.view(address, code.length).set(code);
  if (system.protect(address, code.length, "execute")) return { address, free };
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
