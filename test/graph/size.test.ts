import { describe, expect, test } from "vitest";
import { holds, negate, settle } from "../../src/graph/condition.ts";
import type { Size } from "../../src/graph/size.ts";
import * as sz from "../../src/graph/size.ts";
import { Random } from "../random.ts";

const [n, m] = [sz.symbol("n"), sz.symbol("m", 2)];

describe("canonical forms", () => {
  test("equal polynomials have one key", () => {
    expect(sz.keyOf(sz.mul(sz.add(n, m), sz.sub(n, m)))).toBe("-m*m + n*n");
    expect(sz.sub(sz.mul(sz.add(n, 1), 2), sz.add(n, n))).toBe(2);
    expect(sz.same(sz.min(n, m), sz.min(m, n))).toBe(true);
  });

  test("an index that is split and merged again cancels", () => {
    const i = sz.index("i", sz.mul(n, m));
    expect(sz.keyOf(sz.add(sz.mul(sz.floorDiv(i, m), m), sz.mod(i, m)))).toBe("i");
  });

  test("an index that is merged and split again cancels", () => {
    const merged = sz.add(sz.mul(sz.index("row", n), m), sz.index("column", m));
    expect([sz.floorDiv(merged, m), sz.mod(merged, m)].map(sz.keyOf)).toEqual(["row", "column"]);
  });

  test("a chain of strided layers stays one level deep", () => {
    expect(sz.keyOf(sz.ceilDiv(sz.ceilDiv(sz.ceilDiv(n, 2), 2), 2))).toBe("floorDiv(n + 7, 8)");
  });

  test("bounds decide min and max", () => {
    expect(sz.max(m, 1)).toEqual(m);
    expect(sz.min(sz.index("i", n), n)).toEqual(sz.index("i", n));
  });
});

/** A size, and its value worked out with no algebra. */
interface Expression {
  readonly size: Size;
  readonly text: string;
  value(bindings: ReadonlyMap<string, number>): number;
}

const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  min: Math.min,
  max: Math.max,
  floorDiv: (a, b) => Math.floor(a / b),
  ceilDiv: (a, b) => Math.ceil(a / b),
  mod: (a, b) => a - b * Math.floor(a / b),
} satisfies Record<string, (a: number, b: number) => number>;

const literal = (value: number): Expression => ({ size: value, text: `${value}`, value: () => value });
const named = (size: Size): Expression => ({
  size,
  text: sz.keyOf(size),
  value: (at) => at.get(sz.keyOf(size)) ?? NaN,
});

function combine(name: keyof typeof OPERATIONS, a: Expression, b: Expression): Expression {
  const divides = ["floorDiv", "ceilDiv", "mod"].includes(name);
  return {
    size: { ...sz }[name](a.size, b.size),
    text: `${name}(${a.text}, ${b.text})`,
    // A divisor of 0 arises only in empty tensors, where any value will do.
    value: (at) => (divides && b.value(at) <= 0 ? NaN : OPERATIONS[name](a.value(at), b.value(at))),
  };
}

function randomExpression(random: Random, variables: readonly Size[], depth: number): Expression {
  if (depth === 0 || random.chance(0.1)) {
    return random.chance(0.3) ? literal(random.integer(-3, 8)) : named(random.pick(variables));
  }
  const operand = (): Expression => randomExpression(random, variables, depth - 1);
  const factor = (): Expression =>
    random.chance(0.6) ? literal(random.pick([2, 3, 4, 6, 8, 12])) : named(random.pick(variables));
  const name = random.pick([
    "add",
    "add",
    "add",
    "sub",
    "mul",
    "mul",
    "min",
    "max",
    "floorDiv",
    "ceilDiv",
    "mod",
  ] as const);
  if (name === "mul") return combine(name, operand(), random.chance(0.7) ? factor() : operand());
  if (!["floorDiv", "ceilDiv", "mod"].includes(name)) return combine(name, operand(), operand());
  const divisor = random.chance(0.7) ? factor() : combine(random.pick(["mul", "add"]), factor(), factor());
  return combine(name, operand(), divisor);
}

/** Symbols, and indices whose bounds are made of the variables before them. */
function randomVariables(random: Random): { variables: Size[]; points: Map<string, number>[] } {
  const variables: Size[] = [n, m];
  const bounds = ["i", "j", "k"].map((name) => {
    const simple = random.pick([2, 3, 4, 6, n, m, sz.mul(n, m), sz.mul(m, 4), sz.ceilDiv(n, 2), sz.sub(n, 1)]);
    const below = random.chance(0.8) ? simple : randomExpression(random, variables, 2).size;
    variables.push(sz.index(name, below));
    return [name, below] as const;
  });
  const points = Array.from({ length: 30 }, () => {
    const point = new Map([["n", random.pick([0, 1, 1, 2, 3, 5, 12])]]).set("m", random.pick([2, 2, 3, 4, 7]));
    for (const [name, below] of bounds) {
      const count = sz.evaluate(below, point);
      if (count <= 0) return [];
      point.set(name, random.pick([0, count - 1, random.integer(0, count - 1)]));
    }
    return [point];
  });
  return { variables, points: points.flat() };
}

function checkAlgebra(seed: number): number {
  const random = new Random(seed);
  const { variables, points } = randomVariables(random);
  const [x, y] = [random.integer(1, 4), 2].map((depth) => randomExpression(random, variables, depth));
  const [least, greatest] = sz.interval(x.size);
  const [nonNegative, below] = [sz.provesNonNegative(x.size), sz.provesBelow(x.size, y.size)];
  const [quotient, remainder] = sz.divide(x.size, y.size);
  const condition = { relation: random.pick(["==", "!=", ">="] as const), size: x.size };
  const settled = settle(condition);

  let checked = 0;
  for (const point of points) {
    const [value, other] = [x.value(point), y.value(point)];
    if (Number.isNaN(value + other)) continue;
    const at = (size: Size): number => sz.evaluate(size, point);
    const given = random.pick(["n", "i", "j", "k", "m"]);
    const claims = {
      value: at(x.size) === value,
      interval: least <= value && value <= greatest,
      provesNonNegative: !nonNegative || value >= 0,
      provesBelow: !below || (value >= 0 && value < other),
      divide: at(quotient) * other + at(remainder) === value,
      settle: settled === undefined || settled === holds(condition, point),
      negate: holds(negate(condition), point) !== holds(condition, point),
      substituteOne: at(sz.substitute(x.size, ({ key }) => (key === given ? point.get(key) : undefined))) === value,
      substituteAll: sz.substitute(x.size, ({ key }) => point.get(key)) === value,
    };
    for (const [claim, right] of Object.entries(claims)) {
      if (right) continue;
      const bounds = variables
        .flatMap(sz.variablesOf)
        .map(({ key, below }) => `${key} < ${sz.keyOf(below ?? Infinity)}`);
      expect.fail(
        `seed ${seed}: ${claim} of ${x.text} = ${sz.keyOf(x.size)}, with ${y.text}; ${bounds}; ${[...point]}`,
      );
    }
    checked++;
  }
  return checked;
}

test("every simplification, proof, interval and substitution agrees with brute force", () => {
  const seeds = 600;
  let checked = 0;
  for (let seed = 0; seed < seeds; seed++) checked += checkAlgebra(seed);
  expect(checked).toBeGreaterThan(10 * seeds);
});
