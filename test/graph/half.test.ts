import { getFloat16, setFloat16 } from "@petamoriken/float16";
import { expect, test } from "vitest";
import { narrow, widen } from "../../src/graph/half.ts";

const view = new DataView(new ArrayBuffer(4));
const EVERY_PATTERN = Array.from({ length: 2 ** 16 }, (_, bits) => bits);

test("every float16 widens as in an independent library", () => {
  const differs = (bits) => {
    view.setUint16(0, bits);
    return !Object.is(widen("float16", bits), getFloat16(view, 0));
  };
  expect(EVERY_PATTERN.filter(differs)).toEqual([]);
});

test("numbers at and beside every float16 and every tie narrow as in an independent library", () => {
  const differs = (value) => {
    setFloat16(view, 0, Math.fround(value));
    return narrow("float16", value) !== view.getUint16(0);
  };
  const values = EVERY_PATTERN.flatMap((bits) => {
    const [value, next] = [widen("float16", bits), widen("float16", bits + 1)];
    return [value, (value + next) / 2].flatMap((x) => [x, x * (1 - 2 ** -23), x * (1 + 2 ** -23), x * (1 + 2 ** -30)]);
  });
  const edges = [65519.99, 65520, 65536, 1e30, 1e300, 1e-30, 1e-45, 1e-300].flatMap((x) => [x, -x]);
  expect([...values.filter((x) => !Number.isNaN(x)), ...edges].filter(differs)).toEqual([]);
  expect(narrow("float16", Number.NaN)).toBe(0x7e00);
});
