/** Files on disk: reading by range, and writing that never leaves half a file. */

import { type Stats, statSync } from "node:fs";
import { type FileHandle, open, readlink, realpath, rename, rm, stat } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { dirname, isAbsolute, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { getSystemErrorMap } from "node:util";
import { TensorkilnError } from "../error.ts";
import { allocate, type ByteSource, inMemory } from "./bytes.ts";

/** One system call moves less than 2 GiB. */
const MAX_TRANSFER_BYTES = 2 ** 30;

/**
 * Reading a file from the page cache spends its time on first touching the destination's pages, which Node's four I/O
 * threads can do in parallel. More readers than cores would only keep the event loop waiting.
 */
const READERS = Math.min(4, availableParallelism());
const MIN_PIECE_BYTES = 4 * 2 ** 20;

/** The mode of a new file until it has the owner of the one that it replaces. */
const OWNER_ONLY = 0o600;

/** Node says why a request failed. */
export const FETCH_ADVICE: string = "";

/** The URL to fetch, or else the path on disk. */
export function locate(name: string | URL): URL | string {
  const isRemote = name instanceof URL ? name.protocol !== "file:" : /^https?:\/\//i.test(name) && URL.canParse(name);
  return isRemote ? new URL(name) : toPath(name);
}

const toPath = (location: string | URL): string =>
  location instanceof URL || location.startsWith("file://") ? fileURLToPath(location) : location;

/** 0 for anything but the path of a file that is there. Reading it says what is wrong. */
export function sizeOnDisk(resource: unknown): number {
  try {
    return statSync(toPath(resource as string | URL)).size;
  } catch {
    return 0;
  }
}

export async function withFile<T>(path: string, use: (source: ByteSource) => Promise<T>): Promise<T> {
  let handle: FileHandle | undefined;
  try {
    handle = await open(path, "r");
    return await use(await sourceOf(handle));
  } catch (error) {
    throw describeFailure(error, "cannot read the file");
  } finally {
    await handle?.close();
  }
}

async function sourceOf(handle: FileHandle): Promise<ByteSource> {
  const status = await handle.stat();
  // A pipe has no size, and can be read only in order.
  if (!status.isFile()) return inMemory(new Uint8Array(await handle.readFile()));
  const read = async (offset: number, length: number): Promise<Uint8Array> => {
    const bytes = allocate(length);
    const piece = Math.max(MIN_PIECE_BYTES, Math.ceil(length / READERS));
    const starts = Array.from({ length: Math.ceil(length / piece) }, (_, i) => i * piece);
    await Promise.all(starts.map((start) => readInto(handle, bytes.subarray(start, start + piece), offset + start)));
    return bytes;
  };
  return { size: status.size, read };
}

async function readInto(handle: FileHandle, bytes: Uint8Array, offset: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    const part = bytes.subarray(done, done + MAX_TRANSFER_BYTES);
    const { bytesRead } = await handle.read(part, 0, part.length, offset + done);
    if (bytesRead === 0) throw new TensorkilnError("io", "the file became shorter while it was read");
    done += bytesRead;
  }
}

/**
 * Writes beside the destination and then renames, so a reader or a crash sees the old file or the whole new one.
 * As with a plain write, a link is followed, and a file keeps its owner, group and permissions.
 */
export async function writeAtomically(location: string | URL, chunks: readonly Uint8Array[]): Promise<void> {
  const path = typeof location === "string" || location instanceof URL ? locate(location) : undefined;
  if (typeof path !== "string") {
    const given = path ? `a URL of ${path.protocol}` : typeof location;
    throw new TensorkilnError("argument", `a file is saved to a path or a file URL, not to ${given}`);
  }
  try {
    await replace(await followLinks(path), chunks);
  } catch (error) {
    if (error instanceof TensorkilnError) throw new TensorkilnError("io", `cannot write ${path}: ${error.message}`);
    throw describeFailure(error, `cannot write ${path}`);
  }
}

/** Where a write to `path` would land, whether or not a file is there yet. */
async function followLinks(path: string): Promise<string> {
  const existing = await realpath(path).catch(unlessMissing);
  if (existing !== undefined) return existing;
  const link = await readlink(path).catch(() => undefined);
  if (link === undefined) return path;
  // `join` would cancel a `..` against the name before it, which may itself be a link.
  return followLinks(isAbsolute(link) ? link : dirname(path) + sep + link);
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}

async function replace(target: string, chunks: readonly Uint8Array[]): Promise<void> {
  const old = await stat(target).catch(unlessMissing);
  // Renaming would put a file in the place of a device or a pipe.
  if (old && !old.isFile()) throw new TensorkilnError("io", "it is there, and is not a file");
  const partial = `${target}.${crypto.randomUUID().slice(0, 8)}.partial`;
  const handle = await open(partial, "wx", old && OWNER_ONLY);
  try {
    if (old) await copyAccess(old, handle);
    for (const chunk of chunks) {
      for (let done = 0; done < chunk.length; ) {
        done += (await handle.write(chunk.subarray(done, done + MAX_TRANSFER_BYTES))).bytesWritten;
      }
    }
    await handle.sync();
    await handle.close();
    await rename(partial, target);
  } catch (error) {
    await handle.close();
    await rm(partial, { force: true });
    throw error;
  }
}

/** Only what differs is set, since file systems that have no owners or modes refuse to set any. */
async function copyAccess({ uid, gid, mode }: Stats, handle: FileHandle): Promise<void> {
  const own = await handle.stat();
  if (own.uid !== uid || own.gid !== gid) {
    await handle.chown(uid, gid).catch(() => {
      const problem = `its owner and group are ${uid}:${gid}, which this process cannot give to the new file`;
      throw new TensorkilnError("io", `${problem}. Remove it first, or choose another name`);
    });
  }
  if (own.mode !== mode) await handle.chmod(mode);
}

/** Turns a failed system call into an `io` error, and leaves any other error as it is. */
function describeFailure(cause: unknown, what: string): unknown {
  const reason = getSystemErrorMap().get((cause as NodeJS.ErrnoException).errno ?? 0)?.[1];
  return reason === undefined ? cause : new TensorkilnError("io", `${what}: ${reason}`, { cause });
}
