/** What the suites of the tensor language share. */

import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { openDevice } from "../../src/devices/devices.ts";
import * as tk from "../../src/index.ts";
import { DEVICES } from "../devices.ts";

export const COMPILED_DEVICES = DEVICES.filter((device) => device !== "reference");

/** Runs a suite with each device as the default. */
export function onDevices(title: string, suite: (device: string) => void, devices = DEVICES): void {
  describe.each(devices)(`${title} on %s`, (device) => {
    beforeAll(() => tk.useDevice(device));
    afterAll(() => tk.useDevice("cpu"));
    suite(device);
  });
}

export const numbers = (tensor: tk.Tensor): number[] => Array.from<number | bigint, number>(tensor.dataSync(), Number);

/** NaN matches NaN, and an infinity only itself. */
export function expectClose(actual: tk.Tensor, expected: tk.Tensor | tk.Literal, tolerance = 1e-5): void {
  const wanted = expected instanceof tk.Tensor ? expected : tk.tensor(expected, { dtype: "float64" });
  expect(actual.shape).toEqual(wanted.shape);
  const targets = numbers(wanted);
  const near = (value: number, target: number) =>
    value === target || (Number.isFinite(target) && Math.abs(value - target) <= tolerance * (1 + Math.abs(target)));
  expect(numbers(actual).map((value, i) => (near(value, targets[i]) ? targets[i] : value))).toEqual(targets);
}

/** How many graphs the device compiles while `act` runs. */
export function compilationsDuring(device: string, act: () => void): number {
  const spy = vi.spyOn(openDevice(device), "load");
  try {
    act();
    return spy.mock.calls.length;
  } finally {
    spy.mockRestore();
  }
}

export const ints = (values: tk.Literal): tk.Tensor => tk.tensor(values, { dtype: "int32" });
