/** What a user does to a page, and sees in it. */

import assert from "node:assert/strict";
import type { Locator, Page } from "playwright-core";

export const shows = (within: Page | Locator, text: string | RegExp): Promise<void> =>
  within.getByText(text).filter({ visible: true }).first().waitFor();
export const tab = (page: Page, name: string): Promise<void> => page.getByRole("tab", { name, exact: true }).click();
export const press = (page: Page, name: string): Promise<void> =>
  page.getByRole("button", { name, exact: true }).click();
export const details = (page: Page): Locator => page.getByRole("complementary");

export async function requireInSight(element: Locator): Promise<void> {
  const isOnTop = await element.evaluate((self) => {
    const { x, y, width, height } = self.getBoundingClientRect();
    return self.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
  assert(isOnTop, `${element} is out of sight`);
}
