import { expect, test } from "vitest";
import { hasReducedRange, seal } from "../../src/graph/constant.ts";

test("a reduced range is found at any position and alignment", () => {
  for (let element = -128; element < 128; element++) {
    for (let position = 0; position < 10; position++) {
      const bytes = new Uint8Array(11).fill(63).subarray(1);
      bytes[position] = element;
      const data = { dtype: "int8", shape: [10], bytes };
      expect(hasReducedRange(seal(data, 0))).toBe(Math.abs(element) <= 64);
      expect(hasReducedRange({ ...data, dtype: "uint8" })).toBe(false);
    }
  }
});
