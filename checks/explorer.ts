/** `npm run check:explorer`: clicks through the explorer and the playground in Chromium, as a user would. */

import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Browser, Locator, Page } from "playwright-core";
import { buildPlayground } from "../playground/build.ts";
import { bundle, ENTRIES } from "../scripts/bundle.ts";
import { HOSTILE, sampler, tower } from "../test/explorer/models.ts";
import { ISOLATION, serve, visit, withBrowser } from "./browser/harness.ts";
import { scratch, shell } from "./project.ts";

/** Five nodes each. */
const LAYERS = 400;
/** Within the project, so that the bundle finds its dependencies. */
const BUILD = "node_modules/.cache/tensorkiln-explorer";

const shows = (within: Page | Locator, text: string | RegExp): Promise<void> =>
  within.getByText(text).filter({ visible: true }).first().waitFor();
const tab = (page: Page, name: string): Promise<void> => page.getByRole("tab", { name, exact: true }).click();
const press = (page: Page, name: string): Promise<void> => page.getByRole("button", { name, exact: true }).click();
const details = (page: Page): Locator => page.getByRole("complementary");

async function check(browser: Browser, what: string, url: string, use: (page: Page) => Promise<void>): Promise<void> {
  const { page, complaints } = await visit(browser, url);
  await use(page);
  await page.setViewportSize({ width: 380, height: 700 });
  assert(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "a narrow page scrolls sideways");
  assert.equal(await page.evaluate("window.invaded"), undefined);
  assert.deepEqual(complaints, []);
  await page.close();
  console.log(`ok   ${what}`);
}

/** By the bundled command line, since that is where the page's script is built in. */
function pageOf(name: string, model: Uint8Array, ...options: string[]): string {
  const path = join(scratch, name);
  writeFileSync(`${path}.onnx`, model);
  shell(".", process.execPath, `${BUILD}/cli.js`, "explain", `${path}.onnx`, "--html", `${path}.html`, ...options);
  return pathToFileURL(`${path}.html`).href;
}

async function exploreSampler(page: Page): Promise<void> {
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.reload();
  await shows(details(page), HOSTILE.input);

  await page.locator(".box.kernel .title").getByText("contract_erf").click();
  await shows(details(page), /(arithmetic|memory) floor/);
  const stages = { Nodes: HOSTILE.weight, AST: "accumulator = sum of", SSA: "function contract_erf", Code: "f32x4" };
  for (const [stage, text] of Object.entries(stages)) {
    await tab(page, stage);
    assert((await page.getByRole("tabpanel", { name: stage }).innerText()).includes(text), stage);
  }

  await press(page, "Fit");
  await page.locator(".box.loop > .toggle").click();
  await page.locator(".box.kernel", { hasText: "tanh" }).waitFor({ state: "detached" });
  await page.keyboard.press("/");
  await page.keyboard.type("tanh");
  await page.locator(".box.selected", { hasText: "tanh" }).waitFor();
  await shows(details(page), "in 3 trips");
  await page.getByRole("searchbox").fill("cos");
  await shows(details(page), "It was not launched");
  await page.getByRole("searchbox").clear();
  await page.getByRole("application").press("End");
  await shows(details(page), "An output of the program");
  assert.equal(await details(page).getByRole("heading").textContent(), HOSTILE.output);

  await tab(page, "Kernels");
  await press(page, "sqrt");
  await shows(details(page), "% of all");
  await tab(page, "Memory");
  await page.getByRole("slider").press("Home");
  await shows(page, /While #1 contract_erf runs/);
  assert.deepEqual(requests, [page.url()]);
}

async function exploreTower(page: Page): Promise<void> {
  await page.getByRole("searchbox").fill(`layer.${LAYERS - 1}.weight`);
  await shows(page, "1 of 2");
  await press(page, "Expand all");
  await shows(page.locator(".box.selected .cell.weight"), `layer.${LAYERS - 1}.weight`);
  await page.getByRole("searchbox").clear();
  const drawn = await page.locator(".box").count();
  assert(drawn < 20, `${drawn} boxes are drawn, most of them out of sight`);

  const top = async (): Promise<number> => (await page.locator(".box.selected").boundingBox())?.y ?? Number.NaN;
  const before = await top();
  await page.mouse.move(20, 400);
  await page.mouse.down();
  await page.mouse.move(20, 440);
  await page.mouse.up();
  assert.equal(Math.round((await top()) - before), 40);
  await press(page, "Collapse all");
  await press(page, "Fit");
  await page
    .locator(".box.kernel")
    .nth(2 * LAYERS)
    .waitFor({ state: "attached" });
}

async function play(page: Page): Promise<void> {
  const outputs = page.getByRole("region", { name: "Outputs" });
  const finished = (): Promise<void> => page.locator(".compiler:not(.stale) .explorer").waitFor({ timeout: 120_000 });
  const pixel = (x: number, y: number): Promise<number[]> =>
    page.locator("canvas").evaluate(
      (canvas: HTMLCanvasElement, [left, top]) => {
        const copy = new OffscreenCanvas(1, 1).getContext("2d") as OffscreenCanvasRenderingContext2D;
        copy.drawImage(canvas, -left, -top);
        return [...copy.getImageData(0, 0, 1, 1).data];
      },
      [x, y],
    );
  const editor = page.getByRole("textbox", { name: "The program" });
  const write = async (text: string): Promise<void> => {
    await editor.fill(text);
    await editor.press("Control+Enter");
  };

  await shows(outputs, "uint8[360, 540, 3]");
  assert.deepEqual(await pixel(340, 180), [0, 0, 15, 255], "the Mandelbrot set is dark blue inside");
  assert((await pixel(0, 0))[0] > 0, "and red outside");
  await tab(page, "Panorama");
  await shows(outputs, "uint8[360, 720, 3]");
  const [red, green, blue] = await pixel(360, 20);
  assert(blue > green && green > red, "the top face is blue");

  await tab(page, "Histogram");
  await finished();
  const histogram = await outputs.getByText("float32[96], ").textContent();
  await page.getByRole("combobox").selectOption("webgpu");
  await shows(outputs, /^webgpu: /);
  assert.equal(await outputs.getByText("float32[96], ").textContent(), histogram);
  await finished();
  await page.getByRole("searchbox").fill("scatter");
  await tab(page, "Code");
  await shows(details(page), "@compute");

  await page.getByRole("combobox").selectOption("reference");
  const mistaken = 'import * as tk from "tensorkiln";\n\nexport default () => ({ y: tk.ones([2]).add(tk.ones([3])) });';
  await write(mistaken);
  await shows(page.getByRole("alert"), /Line 3/);
  await page.reload();
  await shows(page.getByRole("alert"), /add.*\[2\].*\[3\]/);
  await write("let a;\nlet b = ;");
  await shows(page.getByRole("alert"), /Line 2/);
  await write("for (;;);");
  await press(page, "Stop");
  await page.getByRole("combobox").selectOption("reference");
  await write(mistaken.replace("[3]", "[2]"));
  await shows(outputs, /^2\s+2$/);
  await shows(page, "has no kernels");

  await page.getByRole("combobox").selectOption("wasm");
  const drop = async (name: string, bytes: Uint8Array): Promise<void> => {
    const file = `new File([new Uint8Array([${bytes}])], "${name}")`;
    const dataTransfer = await page.evaluateHandle(
      `{ const data = new DataTransfer(); data.items.add(${file}); data }`,
    );
    await page.dispatchEvent("main", "drop", { dataTransfer });
  };
  await drop("notes.txt", new TextEncoder().encode("no model"));
  await shows(page.getByRole("alert"), /ONNX/);
  await drop("sampler.onnx", sampler());
  await page.getByRole("textbox", { name: `Shape of ${HOSTILE.input}` }).fill("5x32");
  await page.keyboard.press("Enter");
  await shows(outputs, "float32[5, 32]");
  await finished();
  await tab(page, "Histogram");
  await shows(editor, "ones");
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
});
