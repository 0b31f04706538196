/** Visits to the playground. */

import assert from "node:assert/strict";
import type { Locator, Page } from "playwright-core";
import { MODELS } from "../../bench/models.ts";
import { HOSTILE, sampler } from "../../test/explorer/models.ts";
import { details, press, requireInSight, shows, tab } from "./gestures.ts";

const editorOf = (page: Page): Locator => page.getByRole("textbox", { name: "The program" });
const outputsOf = (page: Page): Locator => page.getByRole("region", { name: "Outputs" });
const programOf = (...lines: string[]): string => ['import * as tk from "tensorkiln";', ...lines].join("\n");

async function runText(page: Page, text: string): Promise<void> {
  await editorOf(page).fill(text);
  await editorOf(page).press("Control+Enter");
}

const pixelOf = (canvas: Locator, x: number, y: number): Promise<number[]> =>
  canvas.evaluate(
    (source: HTMLCanvasElement, [left, top]) => {
      const copy = new OffscreenCanvas(1, 1).getContext("2d") as OffscreenCanvasRenderingContext2D;
      copy.drawImage(source, -left, -top);
      return [...copy.getImageData(0, 0, 1, 1).data];
    },
    [x, y],
  );

export async function blameLines(page: Page): Promise<void> {
  const main = (...body: string[]): string =>
    programOf(
      "export const inputs = { x: tk.ones([4]) };",
      "export default ({ x }: typeof inputs) => {",
      "  const a = x.take(tk.tensor([1], { dtype: 'int32' }));",
      ...body,
      "  return { b };",
      "};",
    );
  for (const [line, reason] of [
    ["  const b = a.add(x.mul(2);", /^Line 5: Unexpected token, expected ","$/],
    ["  const a = x, b = x;", /^Line 5: .*'a' has already been declared/],
    ["  const b = x.take(a.add(8).astype('int32'));", /^Line 5: .*index 9 is out of range/],
    ["  const b = tk.take(x, a.add(6).astype('int32'));", /^Line 5: .*index 7 is out of range/],
  ] as const) {
    await runText(page, main(line));
    await page.getByRole("alert").filter({ hasText: reason }).waitFor();
  }
}

export async function keepEdits(page: Page): Promise<void> {
  const other = await page.context().newPage();
  await other.goto(page.url());
  await editorOf(other).waitFor();
  await runText(page, "first(");
  await page.getByRole("alert").waitFor();
  await shows(editorOf(other), "first(");
  await editorOf(other).press("Control+End");
  await other.keyboard.type("1");
  await shows(editorOf(page), "first(1");
  await other.close();

  await press(page, "Reset");
  await page.getByRole("alert").waitFor({ state: "detached" });
  await shows(outputsOf(page), "uint8[360, 540, 3]");
  await runText(page, "for (;;); // second");
  await press(page, "Reset");
  await page.locator(".result:not(.stale) canvas").waitFor();
  await page.reload();
  for (const text of ["// second", "first(1", "// second"]) {
    await press(page, "Restore");
    await shows(editorOf(page), text);
  }
}

export async function showOutputs(page: Page): Promise<void> {
  const peak = "tk.arange(40 * 6625).equal(6625 * 3 + 11).astype('float32').reshape([40, 6625])";
  await runText(
    page,
    programOf(
      `export default () => ({ wide: ${peak}, white: tk.ones([16, 16, 3]), large: tk.tensor([1n, 2n ** 60n + 1n]) });`,
    ),
  );
  const outputs = outputsOf(page);
  for (const caption of ["float32[40, 6625], 0 to 1", "float32[16, 16, 3], all 1", "1 to 1152921504606846977"])
    await shows(outputs, caption);
  const [wide, white] = ["wide", "white"].map((name) => outputs.getByRole("img", { name }));
  assert.deepEqual(await pixelOf(white, 8, 8), [255, 255, 255, 255]);
  assert((await pixelOf(wide, 1, 3))[0] > 200 && (await pixelOf(wide, 2, 3))[0] < 50, "the peak is in sight");
  assert.equal(await wide.evaluate((canvas) => getComputedStyle(canvas).objectFit), "fill");
  await press(page, "Numbers of wide");
  await page.getByLabel("From column").first().fill("10");
  assert.match(await page.getByRole("dialog").getByRole("row").nth(4).innerText(), /^3\s+0\s+1\s+0/);
  await press(page, "Close");
}

export async function dropSilero(page: Page): Promise<void> {
  await tab(page, "Model");
  await page.locator("input[type=file]").setInputFiles(await MODELS.silero());
  await shows(page, "Set the inputs, then press Run.");
  assert.equal(await page.getByRole("alert").count(), 0);
  await page.getByRole("textbox", { name: "Shape of input" }).fill("1x512");
  await press(page, "Run");
  await shows(page.getByRole("alert"), "input.shape[1]");
  const rate = page.getByRole("textbox", { name: "Value of sr" });
  await requireInSight(rate);
  await rate.fill("16000");
  await press(page, "Run");
  await shows(outputsOf(page), "float32[2, 1, 128]");
}

export async function play(page: Page): Promise<void> {
  const outputs = outputsOf(page);
  const finished = (): Promise<void> => page.locator(".compiler:not(.stale) .explorer").waitFor({ timeout: 120_000 });
  const pixel = (x: number, y: number): Promise<number[]> => pixelOf(page.locator("canvas"), x, y);
  const write = (text: string): Promise<void> => runText(page, text);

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
  await shows(editorOf(page), "ones");
}
