import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { explain } from "../../src/cli/explain.ts";
import { HOSTILE, sampler } from "../explorer/models.ts";
import { refusal, scratch } from "../scratch.ts";

test("the page holds a model's names as data, and names no other file", async () => {
  const at = scratch({ "<b>.onnx": sampler() });
  const report = await explain(at("<b>.onnx"), { device: "cpu", threads: 1, html: at("page.html") });
  const page = readFileSync(at("page.html"), "utf8");
  expect(report.json()).toEqual({ path: at("page.html"), bytes: Buffer.byteLength(page), kernels: expect.any(Number) });

  expect(page.match(/<\/?script|<!--|<img|<b>/gi)).toEqual(["<script", "</script", "<script", "</script"]);
  expect(page).toContain("default-src 'none'");
  expect(page).not.toContain(at());
  const { title, planGraph, limits } = JSON.parse(/id="exploration">(.*?)<\/script>/s.exec(page)[1]);
  expect(title).toBe("<b>.onnx");
  expect([planGraph.parts[0].name, planGraph.parts.at(-1).name]).toEqual([HOSTILE.input, HOSTILE.output]);
  expect(Math.min(limits.operationsPerMs, ...limits.bandwidths.map(({ bytesPerMs }) => bytesPerMs))).toBeGreaterThan(0);
});

test("no page is written over a model, or for a device with no kernels", async () => {
  const at = scratch({ "m.onnx": sampler() });
  expect(await refusal(() => explain(at("m.onnx"), { device: "cpu", html: at("m.onnx") }))).toMatch(
    /must end in .html/,
  );
  expect(await refusal(() => explain(at("m.onnx"), { device: "reference", html: at("m.html") }))).toMatch(
    /^unsupported: the reference device compiles nothing/,
  );
  expect(existsSync(at("m.html"))).toBe(false);
});
