/** Pages that both generated code and JavaScript can reach. */

import { roundUp } from "../alignment.ts";
import { newBytes } from "../out-of-memory.ts";
import { mapPages, type System } from "./system-node.ts";

export interface Mapping {
  /** At the start of a page. */
  readonly address: number;
  free(): void;
}

export interface Viewable {
  map(length: number): Mapping;
  /** For memory that is in no mapping, this may be a copy. */
  view(address: number, length: number): Uint8Array;
}

/** They are the system's where JavaScript may view those, and otherwise lie within the engine's own arrays. */
export function viewableMemory(system: System): Viewable {
  const { os, view: viewOutside } = system;
  /** Making a view of the system's memory costs the garbage collector more than taking a part of an old one does. */
  const arrays = new Map<number, Uint8Array>();
  return {
    map(length): Mapping {
      const [address, bytes] = viewOutside ? [mapPages(system, length)] : withinArray(system, length);
      if (bytes || length <= MAX_KEPT_VIEW)
        arrays.set(address, bytes ?? (viewOutside?.(address, length) as Uint8Array));
      const free = (): void => {
        arrays.delete(address);
        if (bytes) os.advise(address, bytes.length, "discard");
        else os.unmap(address, length);
      };
      return { address, free };
    },
    view(address, length): Uint8Array {
      for (const [start, bytes] of arrays) {
        if (address >= start && address + length <= start + bytes.length)
          return bytes.subarray(address - start, address - start + length);
      }
      if (viewOutside) return viewOutside(address, length);
      const copy = newBytes(length);
      if (length > 0) system.copy(copy, address, length);
      return copy;
    },
  };
}

/** An engine may have no arrays as long as a mapping can be. */
const MAX_KEPT_VIEW = 2 ** 27;

function withinArray(system: System, length: number): [address: number, bytes: Uint8Array] {
  const { pageBytes } = system.os;
  const array = newBytes(roundUp(length, pageBytes) + pageBytes);
  const skipped = roundUp(system.addressOf(array), pageBytes) - system.addressOf(array);
  return [system.addressOf(array) + skipped, array.subarray(skipped, skipped + roundUp(length, pageBytes))];
}
