/** Fetches a file, and reports how far it has got. */

import { FETCH_ADVICE } from "#host/formats/files";
import { TensorkilnError } from "../error.ts";
import { allocate } from "./bytes.ts";

export interface Progress {
  /** A model with external data is several files, which report one after another. */
  readonly url: string;
  /** In bytes. */
  readonly loaded: number;
  /** Undefined while it is not known, as for a compressed answer. In a file's last report it equals `loaded`. */
  readonly total: number | undefined;
}

export interface DownloadOptions {
  /** Called as a file arrives from a URL. */
  readonly onProgress?: (progress: Progress) => void;
  /** Stops a download, which then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

/** Each piece goes straight to its place, so a large file is never in memory twice, nor copied in one long task. */
export async function download(url: URL, { onProgress, signal }: DownloadOptions): Promise<Uint8Array> {
  const fail = (cause: Error, advice = ""): never => {
    signal?.throwIfAborted();
    const { message } = cause.cause instanceof Error ? cause.cause : cause;
    throw new TensorkilnError("io", `cannot fetch it: ${message}${advice}`, { cause });
  };
  const { ok, status, statusText, headers, body } = await fetch(url, { signal }).catch((cause) =>
    fail(cause, FETCH_ADVICE),
  );
  const reader = (body ?? new Blob().stream()).getReader();
  try {
    if (!ok) fail(new Error(`the server answered ${status} ${statusText}`.trim()));
    // Another origin hides its encoding, so the length may prove to be that of the compressed file.
    let total = (!headers.has("content-encoding") && Number(headers.get("content-length"))) || undefined;
    let [bytes, loaded] = [allocate(total ?? 0), 0];
    for (;;) {
      const { done, value } = await reader.read().catch(fail);
      if (done) break;
      if (loaded + value.length > bytes.length) {
        bytes = resized(bytes, 2 * loaded + value.length);
        total = undefined;
      }
      bytes.set(value, loaded);
      loaded += value.length;
      if (loaded !== total) onProgress?.({ url: url.href, loaded, total });
    }
    onProgress?.({ url: url.href, loaded, total: loaded });
    return loaded === bytes.length ? bytes : resized(bytes, loaded);
  } finally {
    // A stream that has failed rejects again, with the error that is already on its way.
    await reader.cancel().catch(() => {});
  }
}

function resized(bytes: Uint8Array, length: number): Uint8Array {
  const copy = allocate(length);
  copy.set(bytes.subarray(0, length));
  return copy;
}
