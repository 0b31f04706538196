import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { download } from "../../src/formats/download.ts";
import { refusal } from "../scratch.ts";
import { listen } from "../server.ts";

const FILE = new Uint8Array(300_000).map((_, i) => i % 251);
const HALF = FILE.length / 2;

const urlOf = async (answer) => new URL((await listen((_, response) => answer(response)))("file"));
const halfOfFile = (response, then?) =>
  response.writeHead(200, { "content-length": FILE.length }).write(FILE.subarray(0, HALF), then);

test.each([
  ["states its length", FILE, { "content-length": FILE.length }, FILE.length],
  ["does not state its length", FILE, {}, undefined],
  ["is compressed", gzipSync(FILE), { "content-length": gzipSync(FILE).length, "content-encoding": "gzip" }, undefined],
])("an answer that %s reports its progress, and ends at its whole size", async (_, body, headers, total) => {
  const [url, reports] = [await urlOf((response) => response.writeHead(200, headers).end(body)), []];
  const bytes = await download(url, { onProgress: (progress) => reports.push(progress) });
  expect([Buffer.compare(bytes, FILE), bytes.buffer.byteLength]).toEqual([0, FILE.length]);
  expect(reports.pop()).toEqual({ url: url.href, loaded: FILE.length, total: FILE.length });
  expect(new Set(reports.map((report) => report.total))).toEqual(new Set([total]));
  expect(reports.every(({ loaded }, i) => loaded > (reports[i - 1]?.loaded ?? 0))).toBe(true);
});

test("an answer with no body is an empty file", async () => {
  expect(await download(await urlOf((response) => response.writeHead(204).end()), {})).toHaveLength(0);
});

test("a connection that breaks is an error, and never half a file", async () => {
  const url = await urlOf((response) => halfOfFile(response, () => response.destroy()));
  expect(await refusal(() => download(url, {}))).toMatch(/^io: cannot fetch it: /);
});

test("a signal's reason and a callback's error reach the caller as they are", async () => {
  const [url, controller] = [await urlOf(halfOfFile), new AbortController()];
  const aborted = download(url, { signal: controller.signal, onProgress: () => controller.abort("enough") });
  await expect(aborted).rejects.toBe("enough");
  await expect(download(url, { onProgress: () => JSON.parse("") })).rejects.toThrow(SyntaxError);
});
