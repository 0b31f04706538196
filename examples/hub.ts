/** Fetches files from the Hugging Face hub into its usual cache, which other clients share. */

import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { getHFHubCachePath, getRepoFolderName, HUB_URL } from "@huggingface/hub";
import { SingleBar } from "cli-progress";

const { HF_ENDPOINT = HUB_URL, HF_TOKEN, HF_HUB_OFFLINE = "" } = process.env;

/** Uncompressed, so that an answer states the length that the progress bar needs. */
const HEADERS = { "accept-encoding": "identity", ...(HF_TOKEN && { authorization: `Bearer ${HF_TOKEN}` }) };

export class DownloadError extends Error {}

/**
 * The path of a model's file. It asks the hub only for a file that the cache lacks, and only with HEAD and GET on the
 * file's address: the library's own download needs parts of the hub's API that read-only mirrors do not serve.
 */
export async function download(repo: string, file: string): Promise<string> {
  const folder = join(getHFHubCachePath(), getRepoFolderName({ type: "model", name: repo }));
  const reference = join(folder, "refs", "main");
  const cachedCommit = existsSync(reference) ? await readFile(reference, "utf8") : undefined;
  const pathAt = (commit: string): string => join(folder, "snapshots", commit, file);
  if (cachedCommit !== undefined && existsSync(pathAt(cachedCommit))) return pathAt(cachedCommit);

  try {
    if (/^(1|true|yes|on)$/i.test(HF_HUB_OFFLINE)) throw new Error("HF_HUB_OFFLINE is set");
    const url = `${HF_ENDPOINT}/${repo}/resolve/main/${file}`;
    const commit = await commitOf(url);
    await save(await fetch(url, { headers: HEADERS }), pathAt(commit), file);
    await mkdir(dirname(reference), { recursive: true });
    await writeFile(reference, commit);
    return pathAt(commit);
  } catch (error) {
    const { message, cause } = error as Error;
    const reason = cause instanceof Error ? cause.message : message;
    throw new DownloadError(`Could not fetch ${file} of ${repo} from ${HF_ENDPOINT}: ${reason}.`, { cause: error });
  }
}

/** The hub names the commit in its own answer, which for a large file is a redirect to storage. */
async function commitOf(url: string): Promise<string> {
  const { status, headers } = await fetch(url, { method: "HEAD", headers: HEADERS, redirect: "manual" });
  const [commit, location] = [headers.get("x-repo-commit") ?? "", headers.get("location")];
  if (status < 400 && /^\w+$/.test(commit)) return commit;
  // A renamed repository redirects within the hub.
  if (location?.startsWith("/")) return commitOf(new URL(location, url).href);
  throw new Error(`the hub answered with status ${status}`);
}

async function save({ ok, status, headers, body }: Response, path: string, label: string): Promise<void> {
  if (!ok || body === null) throw new Error(`the hub answered with status ${status}`);
  const size = Number(headers.get("content-length"));
  const format = `${label} [{bar}] {percentage}% of ${(size / 1e6).toFixed(1)} MB`;
  const bar = new SingleBar({ format, noTTYOutput: true });
  const partial = `${path}.${process.pid}.incomplete`;
  await mkdir(dirname(path), { recursive: true });
  bar.start(size, 0);
  try {
    await pipeline(async function* () {
      for await (const chunk of body) {
        bar.increment(chunk.length);
        yield chunk;
      }
    }, createWriteStream(partial));
    await rename(partial, path);
  } finally {
    bar.stop();
    await rm(partial, { force: true });
  }
}
