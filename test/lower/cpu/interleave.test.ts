import { expect, test } from "vitest";
import { fromElements } from "../../../src/graph/data.ts";
import { within } from "../../runtime/compare.ts";
import { compile, expectAgreement } from "../../runtime/trial.ts";

test.each([
  ["int8", 2],
  ["uint8", 2],
  ["int8", 4],
  ["uint8", 4],
] as const)("%s in %i rows is interleaved by vectors, with any number of columns", (dtype, rows) => {
  const least = dtype === "int8" ? -128 : 0;
  const calls = [3, 16, 37, 70_001].map((columns) => {
    const elements = Array.from({ length: 2 * rows * columns }, (_, i) => least + ((i * 89) % 251) + 5);
    return [fromElements(dtype, [2, rows, columns], elements)];
  });
  const expand = (g, [x]) => [g.transpose(g.reshape(x, [x.shape[0], rows, x.shape[2]]), [0, 2, 1])];
  expectAgreement("interleave", expand, calls, within(0));
  expect(compile("wasm", expand).inspect(calls[0]).listing("ssa")).toMatch(/i32\[\] = or /);
});
