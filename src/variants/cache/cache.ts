/**
 * The cache of compiled images, which spares a later process the compiling. Any entry may vanish at any time, and no
 * failure of the cache is an error: it costs a compilation.
 */

import { sha256 } from "#host/formats/sha256";
import { RELEASE } from "#host/variants/cache/release";
import { openStore } from "#host/variants/cache/store";

/** Where entries are kept: a folder, or a browser's database. An entry is anything that `structuredClone` takes. */
export interface Store {
  /** Undefined if there is no such entry, or it cannot be trusted. */
  read(key: string): Promise<unknown>;
  /** A store that cannot be read without waiting has nothing here. */
  readSync(key: string): unknown;
  write(key: string, entry: unknown): void;
}

/** The place of one entry. */
export interface Slot<Entry> {
  read(): Promise<Entry | undefined>;
  readSync(): Entry | undefined;
  write(entry: Entry): void;
}

export class Cache {
  private readonly store: Store;

  constructor(store: Store) {
    this.store = store;
  }

  /** `inputs` must tell apart all that the compiler reads, the target too, and survive `JSON.stringify`. */
  slot<Entry>(...inputs: readonly unknown[]): Slot<Entry> {
    const key = sha256(JSON.stringify([RELEASE, inputs]));
    return {
      read: () => this.store.read(key) as Promise<Entry | undefined>,
      readSync: () => this.store.readSync(key) as Entry | undefined,
      write: (entry) => this.store.write(key, entry),
    };
  }
}

/** Undefined if the cache is off. */
export function openCache(): Cache | undefined {
  const store = openStore();
  return store && new Cache(store);
}
