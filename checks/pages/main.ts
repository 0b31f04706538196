/** `npm run check:explorer`: clicks through the explorer and the playground in Chromium, as a user would. */

import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Browser, Page } from "playwright-core";
import { MODELS } from "../../bench/models.ts";
import { buildPlayground } from "../../playground/build.ts";
import { bundle, ENTRIES } from "../../scripts/bundle.ts";
import { sampler, tower } from "../../test/explorer/models.ts";
import { ISOLATION, serve, visit, withBrowser } from "../browser/harness.ts";
import { scratch, shell } from "../project.ts";
import { exploreRecognition, exploreSampler, exploreTower, LAYERS } from "./explorer.ts";
import { blameLines, dropSilero, keepEdits, play, showOutputs } from "./playground.ts";

/** Within the project, so that the bundle finds its dependencies. */
const BUILD = "node_modules/.cache/tensorkiln-explorer";

async function check(browser: Browser, what: string, url: string, use: (page: Page) => Promise<void>): Promise<void> {
  const { page, complaints } = await visit(browser, url);
  await use(page);
  await page.setViewportSize({ width: 380, height: 700 });
  assert(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "a narrow page scrolls sideways");
  assert.equal(await page.evaluate("window.invaded"), undefined);
  assert.deepEqual(complaints, []);
  await page.context().close();
  console.log(`ok   ${what}`);
}

/** By the bundled command line, since that is where the page's script is built in. */
function pageOf(name: string, model: Uint8Array, ...options: string[]): string {
  const path = join(scratch, name);
  writeFileSync(`${path}.onnx`, model);
  shell(".", process.execPath, `${BUILD}/cli.js`, "explain", `${path}.onnx`, "--html", `${path}.html`, ...options);
  return pathToFileURL(`${path}.html`).href;
}

rmSync(BUILD, { recursive: true, force: true });
await Promise.all([bundle(ENTRIES, BUILD), buildPlayground(join(scratch, "playground"))]);
await withBrowser(async (browser) => {
  const hostile = pageOf("sampler", sampler(), "--shape", "24x32", "--device", "wasm");
  await check(
    browser,
    "the explorer shows each stage, asks for nothing, and keeps names as text",
    hostile,
    exploreSampler,
  );
  await check(browser, `the explorer is usable at ${5 * LAYERS} nodes`, pageOf("tower", tower(LAYERS)), exploreTower);
  const playground = await serve(join(scratch, "playground"), ISOLATION);
  await check(
    browser,
    "the playground runs programs and models on each device, and survives mistakes",
    playground,
    play,
  );
  const recognition = pageOf("recognition", readFileSync(await MODELS.recognition()), "--shape", "1x3x48x320");
  await check(
    browser,
    "kernels lead back to the model, and the table follows a choice",
    recognition,
    exploreRecognition,
  );
  await check(browser, "the playground blames the right line", playground, blameLines);
  await check(browser, "no edit is lost to Reset or to another tab", playground, keepEdits);
  await check(browser, "every output shows its range and its numbers", playground, showOutputs);
  await check(browser, "a dropped model waits for its inputs, and its errors name them", playground, dropSilero);
});
