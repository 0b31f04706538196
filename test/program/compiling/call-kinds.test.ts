import { expect, test } from "vitest";
import { zeros } from "../../../src/graph/data.ts";
import { kindOf, neighboursOf } from "../../../src/program/compiling/call-kinds.ts";

const call = (...shapes) => shapes.map((shape) => zeros("int64", shape));

test("a kind of call knows only which sizes are 0, 1 or equal under one name", () => {
  const declared = [["n", null], ["n"]];
  const kinds = [call([2, 5], [2]), call([9, 3], [9]), call([1, 5], [1]), call([2, 0], [2]), call([2, 5], [3])];
  const spelt = kinds.map((inputs) => kindOf(declared, inputs));
  expect(spelt.map((kind) => spelt.indexOf(kind))).toEqual([0, 0, 2, 3, 4]);
});

test("a language model's neighbours keep the mask as long as the cache and the tokens together", () => {
  const declared = [
    ["batch", "tokens"],
    ["batch", "total"],
    ["batch", 3, "past"],
  ];
  const neighbours = neighboursOf(declared, call([1, 1], [1, 8], [1, 3, 7])).map((inputs) =>
    inputs.map(({ shape }) => shape),
  );
  expect(neighbours[0]).toEqual([
    [2, 1],
    [2, 8],
    [2, 3, 7],
  ]);
  expect(neighbours).toContainEqual([
    [1, 64],
    [1, 71],
    [1, 3, 7],
  ]);
  expect(neighbours).toContainEqual([
    [1, 1],
    [1, 1],
    [1, 3, 0],
  ]);
});
