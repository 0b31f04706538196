import { expect, expectTypeOf, test } from "vitest";
import { Builder } from "../../src/graph/builder.ts";
import { behind, binary, match, matchEach, named, primitive, reduce, repeating } from "../../src/optimize/pattern.ts";

const g = new Builder();
const [x, y] = [0, 1].map(() => g.input({ dtype: "float32", shape: [2, 3] }));

test("a name that is used twice stands for one value", () => {
  const square = binary("mul", named("x"), named("x"));
  expect(match(square, g.binary("mul", x, x))?.x).toBe(x);
  expect(match(square, g.binary("mul", x, y))).toBeUndefined();
  expect(match(square, g.binary("add", x, x))).toBeUndefined();
  expect(match(square, x)).toBeUndefined();
  expect(matchEach([square, named("x")], [g.binary("mul", x, x), x])).toBeDefined();
  expect(matchEach([square, named("x")], [g.binary("mul", x, x), y])).toBeUndefined();
});

test("a named primitive gives its attributes, from behind layouts too", () => {
  const spread = g.broadcast(g.reshape(g.reduce("add", x, [1]), [2, 1]), [2, 3]);
  const sums = named("sums", reduce("add", named("terms")));
  const axes = match(behind(["broadcast", "reshape"], sums), spread)?.sums.node.op.axes;
  expectTypeOf(axes).toEqualTypeOf<readonly number[] | undefined>();
  expect(axes).toEqual([1]);
  expect(match(behind(["broadcast"], sums), spread)).toBeUndefined();
});

test("attributes and literals must agree", () => {
  const alongRows = primitive("reduce", ({ axes }) => axes[0] === 1);
  expect([0, 1].map((axis) => !!match(alongRows, g.reduce("max", x, [axis])))).toEqual([false, true]);
  const reciprocal = binary("div", repeating(1), named("x"));
  expect([1, 2].map((n) => !!match(reciprocal, g.binary("div", g.full("float32", [2, 3], n), x)))).toEqual([
    true,
    false,
  ]);
});
