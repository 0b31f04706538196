/** Visits to the explorer. */

import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { HOSTILE } from "../../test/explorer/models.ts";
import { details, press, requireInSight, shows, tab } from "./gestures.ts";

/** Five nodes each. */
export const LAYERS = 400;

export async function exploreSampler(page: Page): Promise<void> {
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.reload();
  await shows(details(page), HOSTILE.input);

  await page.locator(".box.kernel .title").getByText("MatMul").first().click();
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
  await page
    .getByRole("table")
    .getByRole("button", { name: /^#\d+ sqrt$/ })
    .click();
  await shows(details(page), "% of all");
  await tab(page, "Memory");
  await page.getByRole("slider").press("Home");
  await shows(page, /While #1 contract_erf runs/);
  assert.deepEqual(requests, [page.url()]);
}

export async function exploreTower(page: Page): Promise<void> {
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

export async function exploreRecognition(page: Page): Promise<void> {
  const search = page.getByRole("searchbox");
  for (const [query, shown] of [
    ["Conv", /^Conv/],
    ["MatMul", /MatMul/],
    ["conv2d_10.w_0", "conv2d_10.w_0"],
    ["p2o.Conv.3", "p2o.Conv.3"],
  ] as const) {
    await search.fill(query);
    await shows(details(page).locator("dd"), shown);
  }
  await press(page, "Expand all");
  const type = (await page.locator(".box.selected .cell .subtitle").first().textContent()) as string;
  for (const query of [type, type.replace(/.*\[|\]/g, "").replaceAll(", ", "x")]) {
    await search.fill(query);
    await shows(page, /^\d+ of \d+$/);
  }
  await search.clear();
  assert(!(await page.content()).includes("from the loop"), "it has no loop");

  await tab(page, "Kernels");
  const chosen = page.locator("tr.selected");
  await page.getByRole("row").last().click();
  await details(page).locator(".link").first().click();
  const label = (await details(page).getByRole("heading").textContent()) as string;
  assert.match(label, /^#\d+ /);
  assert.equal(await chosen.getByRole("button").textContent(), label);
  await requireInSight(chosen);
  await chosen.getByRole("button").press("Home");
  await requireInSight(page.getByRole("row").nth(1));
  await page.keyboard.press("Tab");
  assert(await page.evaluate("document.activeElement.closest('aside') !== null"), "the details are one Tab away");
}
