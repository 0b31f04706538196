import { mkdirSync, symlinkSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { concatenate } from "../../src/formats/bytes.ts";
import { readSource } from "../../src/program/read.ts";
import { refusal, scratch } from "../scratch.ts";
import { listen } from "../server.ts";
import { affine, WEIGHTS } from "./models.ts";

const weightsOf = async (...args) => (await readSource(...args)).constants.get("w");

const serve = (files) => listen((name, response) => response.writeHead(files[name] ? 200 : 404).end(files[name]));

test("a model is read from a path, a URL, or bytes in any wrapping", async () => {
  const model = affine();
  const [path, url] = [scratch({ "a b#.onnx": model })("a b#.onnx"), (await serve({ model }))("model")];
  const offset = concatenate([new Uint8Array(3), model]).subarray(3);
  const forms = [
    path,
    pathToFileURL(path),
    pathToFileURL(path).href,
    url,
    new URL(url),
    offset,
    model.slice().buffer,
    new Blob([model]),
  ];
  for (const form of forms) expect(await weightsOf(form)).toEqual(WEIGHTS);
});

test("the caller may overwrite its bytes at once", async () => {
  const [model, data] = [Buffer.from(affine({ ...WEIGHTS, external: { location: "w" } })), Buffer.from(WEIGHTS.bytes)];
  const reading = weightsOf(model, { w: data });
  model.fill(0);
  data.fill(0);
  expect(await reading).toEqual(WEIGHTS);
});

test.each([
  ["cut off", affine().subarray(0, 100), /cut off/],
  ["an HTML page", "<!DOCTYPE html>\n<html><body>Sign in</body></html>", /HTML page/],
  ["a Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", /Git LFS pointer/],
  ["a PyTorch checkpoint", `PK\x03\x04${"\0".repeat(26)}archive/data.pkl`, /PyTorch checkpoint/],
  ["empty", "", /empty/],
])("a file that is %s is named, with its cause", async (_, content, cause) => {
  const path = scratch({ "model.onnx": content })("model.onnx");
  const message = await refusal(() => readSource(path));
  expect(message).toContain(`model: ${path}: `);
  expect(message).toMatch(cause);
});

test("what cannot be read is named, without a URL's secrets", async () => {
  const [at, url] = [scratch(), await serve({})];
  expect(await refusal(() => readSource(at("absent.onnx")))).toMatch(/^io: .*absent\.onnx: .*no such file/);
  expect(await refusal(() => readSource(at()))).toMatch(/^io: .*directory/);
  expect(await refusal(() => readSource(url("m?token=secret")))).toBe(
    `io: ${url("m")}: cannot fetch it: the server answered 404 Not Found`,
  );
  expect(await refusal(() => readSource(undefined))).toMatch(/^argument: expected a path, a URL or bytes/);
});

describe("external data", () => {
  const split = (location) => affine({ ...WEIGHTS, external: { location, offset: 5, length: 24 } });
  const data = concatenate([new Uint8Array(5), WEIGHTS.bytes]);

  test("is found beside the model, on disk or at a URL, or is given", async () => {
    const files = { "m/model.onnx": split("sub/w #1.bin"), "m/sub/w #1.bin": data };
    expect(await weightsOf(scratch(files)("m/model.onnx"))).toEqual(WEIGHTS);
    expect(await weightsOf((await serve(files))("m/model.onnx"))).toEqual(WEIGHTS);
    expect(await weightsOf(split("./w.bin"), { "w.bin": data })).toEqual(WEIGHTS);
  });

  test("reports its progress after the model's, and can be aborted", async () => {
    const url = await serve({ model: split("w.bin"), "w.bin": data });
    const reports = [];
    await readSource(url("model"), {}, { onProgress: (progress) => reports.push(progress) });
    expect([...new Set(reports.map((progress) => progress.url))]).toEqual([url("model"), url("w.bin")]);

    const controller = new AbortController();
    const onProgress = ({ url }) => url.endsWith("w.bin") || queueMicrotask(() => controller.abort("enough"));
    await expect(readSource(url("model"), {}, { onProgress, signal: controller.signal })).rejects.toBe("enough");
  });

  test("is found through the links of a hub's cache", async () => {
    const at = scratch({ "blobs/1": split("w.bin"), "blobs/2": data, "snapshots/b/model.onnx": split("w.bin") });
    mkdirSync(at("snapshots/a"));
    symlinkSync("../../blobs/1", at("snapshots/a/model.onnx"));
    for (const snapshot of ["a", "b"]) {
      symlinkSync("../../blobs/2", at(`snapshots/${snapshot}/w.bin`));
      expect(await weightsOf(at(`snapshots/${snapshot}/model.onnx`))).toEqual(WEIGHTS);
    }
  });

  test("cannot be outside the model's folder, by name or by a link", async () => {
    const at = scratch({ "m2/w.bin": data, "m/up.onnx": split("../m2/w.bin"), "m/link.onnx": split("link") });
    symlinkSync("../m2/w.bin", at("m/link"));
    const absolute = scratch({ "model.onnx": split(at("m2/w.bin")) })("model.onnx");
    for (const model of [at("m/up.onnx"), at("m/link.onnx"), absolute]) {
      expect(await refusal(() => readSource(model))).toMatch(/^model: .*outside/);
    }
  });

  test("is named when it is missing or short", async () => {
    const files = { "model.onnx": split("w.bin") };
    const [bytes, url] = [files["model.onnx"], (await serve(files))("model.onnx")];
    const inline = new URL(`data:;base64,${Buffer.from(bytes).toString("base64")}`);
    for (const model of [scratch(files)("model.onnx"), url, bytes, inline]) {
      expect(await refusal(() => readSource(model))).toMatch(/^io: .*external data file .*w\.bin is missing/);
    }
    expect(await refusal(() => readSource(split("w.bin"), { "w.bin": data.subarray(0, 20) }))).toMatch(/w\.bin/);
  });
});
