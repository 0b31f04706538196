import { expect, test } from "vitest";
import { DEVICES } from "../../devices.ts";
import { check, type Trial } from "./check.ts";

test.each(DEVICES)("random models with sizes and ranks from data agree with ONNX Runtime on %s", async (device) => {
  const trials: Trial[] = [];
  for (let seed = 0; seed < 20; seed++) trials.push(await check(20 * DEVICES.indexOf(device) + seed, device));
  expect(trials.flatMap(({ fault }) => fault ?? [])).toEqual([]);
  expect(trials.filter(({ compared, stepwise }) => compared > 0 && stepwise).length).toBeGreaterThan(2);
});
