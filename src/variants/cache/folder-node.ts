/**
 * A folder of cache entries, one to a file: a SHA-256 of the key and the rest, and then the entry as V8 serialises it.
 *
 * Entries hold code that will be executed, so one is read only if nobody but this user and root could have written it.
 * A file appears whole, by renaming, so any number of processes may share the folder with no lock.
 */

import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import type { Store } from "./cache.ts";

/** Room for the variants of some hundreds of large models. */
const MAX_BYTES = 250e6;
/** An entry counts as at least this much, which bounds the number of files too. */
const LEAST_ENTRY_BYTES = 64 * 2 ** 10;
/** Eviction goes down to this share of the bound, so that it is rare. */
const SHARE_KEPT = 0.75;
const CHECKSUM_BYTES = 32;

/** Entries, and those that are being written. Nothing else in the folder is ever counted or removed. */
const OWN_FILE = /^[0-9a-f]{64}\.image(\.[0-9a-f-]{36}\.partial)?$/;

export interface CacheFile {
  readonly path: string;
  readonly bytes: number;
  /** When it was last read or written, in milliseconds. */
  readonly used: number;
}

export class CacheFolder implements Store {
  readonly path: string;
  readonly maxBytes: number;
  /** What may be written before the folder is measured again. Other processes write too, so it is a part of the room. */
  private allowance = 0;
  private hasWarned = false;

  constructor(path: string, maxBytes: number = MAX_BYTES) {
    this.path = path;
    this.maxBytes = maxBytes;
  }

  /** An entry is small enough to read at once. */
  async read(key: string): Promise<unknown> {
    return this.readSync(key);
  }

  readSync(key: string): unknown {
    return this.attempt(() => {
      this.requirePrivate();
      const contents = readPrivateFile(this.fileOf(key));
      const body = contents.subarray(CHECKSUM_BYTES);
      if (!checksumOf(key, body).equals(contents.subarray(0, CHECKSUM_BYTES))) return undefined;
      // It keeps the entry from being evicted, and fails where the folder is read-only.
      this.attempt(() => fs.utimesSync(this.fileOf(key), new Date(), new Date()));
      return deserialize(body);
    });
  }

  write(key: string, entry: unknown): void {
    this.attempt(() => this.writeOrThrow(key, entry));
  }

  /** For a caller whose whole purpose is to fill the cache. */
  writeOrThrow(key: string, entry: unknown): void {
    fs.mkdirSync(this.path, { recursive: true, mode: 0o700 });
    // Whoever may read the folder may read its entries, so that one user can fill it for another.
    const mode = 0o600 | (this.requirePrivate().mode & 0o044);
    const body = serialize(entry);
    if (body.length > this.maxBytes * (1 - SHARE_KEPT)) return;
    this.makeRoom(Math.max(body.length, LEAST_ENTRY_BYTES));
    const partial = `${this.fileOf(key)}.${randomUUID()}.partial`;
    try {
      fs.writeFileSync(partial, Buffer.concat([checksumOf(key, body), body]), { flag: "wx", mode });
      fs.renameSync(partial, this.fileOf(key));
    } finally {
      fs.rmSync(partial, { force: true });
    }
  }

  /** The most recently used first. */
  files(): CacheFile[] {
    const names = fs.existsSync(this.path) ? fs.readdirSync(this.path).filter((name) => OWN_FILE.test(name)) : [];
    const files = names.flatMap((name) => {
      const path = join(this.path, name);
      // Another process may just have evicted it.
      const status = fs.lstatSync(path, { throwIfNoEntry: false });
      return status ? { path, bytes: status.size, used: status.mtimeMs } : [];
    });
    return files.sort((a, b) => b.used - a.used);
  }

  clear(): void {
    for (const { path } of this.files()) fs.rmSync(path, { force: true });
  }

  /** Throws if others can write to the folder. */
  requirePrivate(): fs.Stats {
    return requirePrivate(this.path, fs.statSync(this.path));
  }

  private makeRoom(bytes: number): void {
    this.allowance -= bytes;
    if (this.allowance >= 0) return;
    const files = this.files();
    const weightOf = (file: CacheFile): number => Math.max(file.bytes, LEAST_ENTRY_BYTES);
    let total = files.reduce((sum, file) => sum + weightOf(file), bytes);
    const goal = total > this.maxBytes ? this.maxBytes * SHARE_KEPT : total;
    for (const stalest of files.reverse()) {
      if (total <= goal) break;
      fs.rmSync(stalest.path, { force: true });
      total -= weightOf(stalest);
    }
    this.allowance = (this.maxBytes - total) / 8;
  }

  private fileOf(key: string): string {
    return join(this.path, `${key}.image`);
  }

  /** A missing entry, a full disk and a read-only home pass in silence. A folder that is unsafe is worth a word. */
  private attempt<Result>(act: () => Result): Result | undefined {
    try {
      return act();
    } catch (error) {
      if (error instanceof NotPrivate && !this.hasWarned) {
        this.hasWarned = true;
        console.warn(`tensorkiln: compiled code is not taken from the cache, because ${error.message}`);
      }
      return undefined;
    }
  }
}

class NotPrivate extends Error {}

/** Windows has no such owners and modes. There a user's own folders are private by their access lists. */
function requirePrivate(path: string, status: fs.Stats): fs.Stats {
  const user = process.geteuid?.();
  if (user === undefined) return status;
  if (status.uid !== user && status.uid !== 0) throw new NotPrivate(`${path} belongs to another user`);
  if (status.mode & 0o022) throw new NotPrivate(`others can write to ${path}; run chmod go-w on it`);
  return status;
}

/** The open file is what is checked, so it is safe even if the folder is exchanged for another meanwhile. */
function readPrivateFile(path: string): Buffer {
  const { O_RDONLY, O_NONBLOCK } = fs.constants;
  // Opening a pipe would otherwise wait for a writer.
  const file = fs.openSync(path, O_RDONLY | O_NONBLOCK);
  try {
    requirePrivate(path, fs.fstatSync(file));
    return fs.readFileSync(file);
  } finally {
    fs.closeSync(file);
  }
}

/** It covers the key, so an entry under another's name is refused too. */
const checksumOf = (key: string, body: Uint8Array): Buffer => createHash("sha256").update(key).update(body).digest();
