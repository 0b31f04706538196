import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { listen } from "../server.ts";

test.each([
  ["loadNpy", tk.loadNpy, () => tk.encodeNpy(tk.ones([3]))],
  ["loadSafetensors", tk.loadSafetensors, () => tk.encodeSafetensors({ x: tk.ones([3]) })],
])("%s reports its progress, and can be aborted", async (_, load, encode) => {
  const [bytes, reports] = [encode(), []];
  const url = (await listen((_, response) => response.end(bytes)))("file");
  await load(url, { onProgress: (progress) => reports.push(progress) });
  expect(reports.at(-1)).toEqual({ url, loaded: bytes.length, total: bytes.length });
  await expect(load(url, { signal: AbortSignal.abort("enough") })).rejects.toBe("enough");
});
