import { expect, test } from "vitest";
import { Recent } from "../../src/runtime/recent.ts";

test("a full cache releases the entry that was used longest ago", () => {
  const released: string[] = [];
  const cache = new Recent<string>(3, (entry) => released.push(entry));
  for (const key of ["a", "b", "c"]) cache.add(key, key);
  cache.get("a");
  cache.add("d", "d");
  expect([released, ["a", "b", "c", "d"].map((key) => cache.get(key))]).toEqual([["b"], ["a", undefined, "c", "d"]]);
});
