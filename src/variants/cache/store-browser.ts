/** The cache in a browser: an IndexedDB database, which is private to the origin and whose writes are atomic. */

import type { Store } from "./cache.ts";

/** Images are at most a few megabytes each, and a page has few models. */
const MAX_ENTRIES = 64;
const TABLE = "images";

interface Row {
  readonly entry: unknown;
  readonly written: number;
}

const resultOf = <Result>(request: IDBRequest<Result>): Promise<Result> =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function openDatabase(): Promise<IDBDatabase> {
  const request = indexedDB.open("tensorkiln");
  request.onupgradeneeded = () => request.result.createObjectStore(TABLE).createIndex("written", "written");
  const database = await resultOf(request);
  // An open connection would keep the page from deleting the database.
  database.onversionchange = () => database.close();
  return database;
}

let database: Promise<IDBDatabase> | undefined;

/** A browser may refuse storage, or have none left. Then nothing is found, and nothing is kept. */
async function withTable<Result>(
  mode: IDBTransactionMode,
  use: (table: IDBObjectStore) => Promise<Result>,
): Promise<Result | undefined> {
  try {
    database ??= openDatabase();
    return await use((await database).transaction(TABLE, mode).objectStore(TABLE));
  } catch {
    return undefined;
  }
}

const store: Store = {
  read: (key) => withTable("readonly", async (table) => (await resultOf<Row | undefined>(table.get(key)))?.entry),
  readSync: () => undefined,
  write: (key, entry) =>
    void withTable("readwrite", async (table) => {
      table.put({ entry, written: Date.now() } satisfies Row, key);
      const oldestFirst = await resultOf(table.index("written").getAllKeys());
      for (const stale of oldestFirst.slice(0, -MAX_ENTRIES)) table.delete(stale);
    }),
};

export const openStore = (): Store | undefined => store;
