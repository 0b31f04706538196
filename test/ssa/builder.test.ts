/** What the SSA builder folds, shares, hoists and drops as it goes. */

import { describe, expect, test } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import { buildFunction, SsaBuilder, type ValueOrLiteral } from "../../src/ssa/builder.ts";
import { type Block, blocksOf, constantOf, type Value } from "../../src/ssa/ssa.ts";
import { verifyFunction } from "../../src/ssa/verify.ts";
import { evaluate } from "./evaluate.ts";

/** A function's operations and effects, nested as its blocks are. */
function outline(build: (b: SsaBuilder, parameters: readonly Value[]) => ValueOrLiteral): string {
  const print = ({ instructions }: Block): string =>
    instructions
      .filter(({ kind }) => kind !== "constant")
      .map(
        (it) =>
          (it.kind === "operation" ? it.opcode : it.kind) +
          blocksOf(it)
            .map((inner) => `{${print(inner)}}`)
            .join(""),
      )
      .join(" ");
  const fn = buildFunction("f", AVX2, 2, build);
  verifyFunction(fn);
  return print(fn.body);
}

const at = (base: Value) => ({ base, offset: 0 });
/** A loop of no instructions of its own but one load. */
const forever = (b: SsaBuilder, base: Value, body: (varying: Value) => void) =>
  b.loop([], () => {
    body(b.load("i64", at(base)));
    return { next: [], repeat: b.constant("bool", 1) };
  });

describe("folding", () => {
  const b = new SsaBuilder(AVX2);
  const [x, float] = [b.newValue("i32", false), b.newValue("f32", false)];
  const int = (value: number) => b.constant("i32", value);

  test("integers wrap at their width", () => {
    expect(constantOf(b.add(int(2 ** 31 - 1), 1))).toBe(-(2 ** 31));
    expect(constantOf(b.mul(int(0x10001), 0x10001))).toBe(0x20001);
    expect(constantOf(b.shl(b.constant("i64", 1), 63))).toBe(-(2n ** 63n));
    expect(constantOf(b.shr(int(-8), 1))).toBe(-4);
    expect(constantOf(b.div(int(-7), 2))).toBe(-3);
    expect(constantOf(b.convert(b.constant("i64", 2 ** 32 + 5), "i32"))).toBe(5);
    expect(constantOf(b.min(int(-1), 1))).toBe(-1);
  });

  test("identities go, on whichever side they hold", () => {
    for (const same of [b.add(x, 0), b.add(0, x), b.mul(1, x), b.div(x, 1), b.sub(x, 0), b.shl(x, 0)])
      expect(same).toBe(x);
    for (const other of [b.sub(0, x), b.div(1, x), b.shl(0, x), b.and(x, 1)]) expect(other).not.toBe(x);
    expect([b.mul(x, 0), b.and(0, x)].map(constantOf)).toEqual([0, 0]);
  });

  test("floats are left alone where NaN or -0 would tell", () => {
    for (const kept of [b.add(float, 0), b.mul(float, 0), b.sub(float, float), b.eq(float, float)]) {
      expect(kept.definition?.kind).toBe("operation");
    }
    expect(b.constant("f32", -0)).not.toBe(b.constant("f32", 0));
  });

  test("a known condition leaves no control flow", () => {
    const store = (b: SsaBuilder, base: Value) => () => b.store("i64", at(base), base);
    const built = outline((b, [base]) => {
      b.if(b.lt(b.word(1), 2), store(b, base), () => b.pause());
      b.for(5, 5, 1, [], () => b.pause());
      b.for(0, 3, 4, [], store(b, base));
      return 0;
    });
    expect(built).toBe("store store return");
  });
});

describe("sharing", () => {
  test("equal operations are one, and loads are not", () => {
    expect(outline((b, [x, y]) => b.xor(b.add(b.mul(x, 3), y), b.sub(b.mul(3, x), y)))).toBe("mul add sub xor return");
    expect(outline((b, [x]) => b.sub(b.load("i64", at(x)), b.load("i64", at(x))))).toBe("load load sub return");
  });

  test("what an arm computes is not used outside it", () => {
    const built = outline((b, [x, y]) => {
      const arm = () => [b.mul(x, y)];
      return b.add(b.if(b.lt(x, y), arm, arm)[0], b.mul(x, y));
    });
    expect(built).toBe("lt if{mul}{mul} mul add return");
  });
});

describe("hoisting", () => {
  test("an operation leaves every loop that does not change its operands", () => {
    const built = outline((b, [x, y]) => {
      forever(b, x, (outer) =>
        forever(b, x, (inner) => b.store("i64", at(x), b.xor(b.add(b.mul(x, y), outer), inner))),
      );
      return 0;
    });
    expect(built).toBe("mul loop{load add loop{load xor store}} return");
  });

  test("a division stays under the test that guards it", () => {
    const built = outline((b, [x, y]) => {
      b.if(b.lt(0, y), () => void forever(b, x, (varying) => b.store("i64", at(varying), b.div(x, y))));
      return 0;
    });
    expect(built).toBe("lt if{div loop{load store}}{} return");
  });
});

test.each<[string, (b: SsaBuilder, i: Value, j: Value) => Value, (i: number, j: number) => number]>([
  ["rises", (b, i, j) => b.add(b.mul(i, 20), j), (i, j) => 20 * i + j],
  ["falls", (b, i, j) => b.sub(b.sub(200, b.shl(j, 3)), i), (i, j) => 200 - 8 * j - i],
  ["is a product of counters", (b, i, j) => b.mul(j, b.add(i, 9)), (i, j) => j * (i + 9)],
  ["is a square", (b, i, j) => b.add(b.mul(j, j), i), (i, j) => j * j + i],
  ["doubles", (b, i, j) => b.add(b.shl(1, j), i), (i, j) => 2 ** j + i],
])("in counted loops, an address that %s is right on every trip", (_, address, expected) => {
  const fn = buildFunction("f", AVX2, 1, (b, [first]) => {
    b.for(0, 3, 1, [], (i) =>
      b.for(first, 8, 2, [], (j) => b.store("u8", at(address(b, i, j)), b.convert(b.fma(i, 10, j), "i32"))),
    );
    return 0;
  });
  const [memory, wanted] = [new Uint8Array(256), new Uint8Array(256)];
  evaluate(fn, [1n], new DataView(memory.buffer), AVX2.lanes);
  for (const i of [0, 1, 2]) for (const j of [1, 3, 5, 7]) wanted[expected(i, j)] = 10 * i + j;
  expect(memory).toEqual(wanted);
});

test("unused values go, and effects stay", () => {
  const built = outline((b, [x, y]) => {
    b.mul(b.load("i64", at(x)), y);
    b.atomic("add", "i32", at(x), 1);
    b.call(y);
    return 0;
  });
  expect(built).toBe("atomic call return");
});

test("the verifier refuses a value that escapes its block, and arms that disagree", () => {
  const escaping = (b: SsaBuilder, [x, y]: readonly Value[]) => {
    let inner = x;
    b.if(b.lt(x, y), () => {
      inner = b.load("i64", at(x));
    });
    return inner;
  };
  expect(() => outline(escaping)).toThrow(/out of scope/);
  expect(() =>
    outline(
      (b, [x, y]) =>
        b.if(
          b.lt(x, y),
          () => [x],
          () => [b.constant("f32", 1)],
        )[0],
    ),
  ).toThrow(/different types/);
});
