/** Our bytes, decoded by objdump, must say what our own listing says. */

import { describe, expect, test } from "vitest";
import { general, immediate, instruction, label, vector } from "../../../src/backends/machine/assembly.ts";
import { compileModule, listModule } from "../../../src/backends/machine/module.ts";
import { printInstruction } from "../../../src/backends/x64/assembly.ts";
import { assemble } from "../../../src/backends/x64/encode.ts";
import { formsOf, INSTRUCTIONS } from "../../../src/backends/x64/instructions.ts";
import { AVX2, AVX512, x64 } from "../../../src/backends/x64/x64.ts";
import { lowerPlan } from "../../../src/lower/cpu/plan.ts";
import * as ops from "../../../src/ops/index.ts";
import { atOnce } from "../../../src/stages.ts";
import { Random } from "../../random.ts";
import { type Expand, graphOf, noise, planOf, weights } from "../../schedule/plans.ts";
import { canonical, disassemble, HAS_OBJDUMP, isPadding } from "./objdump.ts";
import { randomUse } from "./operands.ts";

const USES_OF_A_FORM = 60;

/** The first few lines that differ. After a wrong length, all the rest would. */
function expectSameLines(decoded: readonly string[], expected: readonly string[]): void {
  const wrong = expected.flatMap((line, i) => (line === decoded[i] ? [] : `${line} decodes as ${decoded[i]}`));
  expect(wrong.slice(0, 10)).toEqual([]);
  expect(decoded).toHaveLength(expected.length);
}

/** Products, reductions, math functions, narrow and wide dtypes, indexing and a loop, all with tails. */
const variety: Expand = (g, [x]) => {
  const scores = ops.softmax(g, ops.matmul(g, x, weights(g, [21, 37])), 1);
  const small = g.cast(ops.mul(g, scores, 20), "uint8");
  const gathered = g.emit({ kind: "gather", axis: 1, operation: "take" }, [scores, g.cast(small, "int64")]);
  const wide = g.cast(x, "float64");
  const { final } = g.loop({ state: [x], limit: 3 }, (_, [state]) => ({ state: [g.unary("tanh", state)] }));
  return [small, ...gathered, g.cast(x, "float16"), g.binary("pow", wide, g.unary("sin", wide)), ...final];
};

describe.skipIf(!HAS_OBJDUMP)("objdump", () => {
  test("decodes every form of every instruction as it was written", () => {
    const random = new Random(1);
    const labels = [label("start"), label("end")];
    const uses = Object.keys(INSTRUCTIONS).flatMap((mnemonic) =>
      formsOf(mnemonic).flatMap((form) => {
        const count = form.operands.length > 0 ? USES_OF_A_FORM : 1;
        return Array.from({ length: count }, () => randomUse(random, mnemonic, form, labels));
      }),
    );
    const { bytes } = assemble([labels[0], ...uses, labels[1]]);
    const expected = uses.map((use) =>
      canonical(printInstruction(use)).replace(
        /(?:rip\+|(?<= ))(start|end)\b(\+\d+)?/,
        (_, name, addend = 0) => `@${(name === "end" ? bytes.length : 0) + Number(addend)}`,
      ),
    );
    expectSameLines(
      disassemble(bytes).map(({ text }) => text),
      expected,
    );
  });

  test("decodes padding of every length as no-ops", () => {
    const lines = Array.from({ length: 32 }, (_, length) => [
      ...Array(length + 1).fill(instruction("ret")),
      { kind: "align", bytes: 32 },
    ]);
    const { bytes } = assemble(lines.flat());
    expect(bytes).toHaveLength(32 * 32);
    const others = disassemble(bytes).filter((decoded) => !isPadding(decoded));
    expect(others.map(({ text }) => text)).toEqual(Array((32 * 33) / 2).fill("ret"));
  });

  test.each(Object.entries({ AVX2, AVX512 }))("decodes a whole module for %s as its listing", (_, target) => {
    const { module } = atOnce(lowerPlan(planOf(graphOf(variety, [noise([9, 21])], [0]), target), target));
    const { bytes } = compileModule(module, x64(target));
    const listing = listModule(module, x64(target)).split("\n");

    const constants = listing.flatMap((line, i) =>
      line.includes(".byte") ? { name: listing[i - 1].slice(0, -1), data: line.match(/\d+/g)?.map(Number) ?? [] } : [],
    );
    const pool = constants.flatMap(({ data }) => data);
    const codeEnd = bytes.length - pool.length;
    expect([...bytes.subarray(codeEnd)]).toEqual(pool);

    // A place is named by how many instructions or constant bytes come before it. Local labels repeat in each function.
    const places = new Map<string, string>();
    const written: { text: string; scope: string }[] = [];
    let scope = "";
    for (const line of listing) {
      if (/^\w+:$/.test(line)) scope = line;
      if (line.endsWith(":")) places.set((line[0] === "." ? scope : "") + line.slice(0, -1), `@${written.length}`);
      else if (!line.startsWith("  .")) written.push({ text: canonical(line), scope });
    }
    let before = 0;
    for (const { name, data } of constants) {
      places.set(name, `@pool${before}`);
      expect((codeEnd + before) % data.length, `the alignment of ${name}`).toBe(0);
      before += data.length;
    }
    const expected = written.map(({ text, scope }) =>
      text.replace(
        /rip\+(\w+)|(?<=^(?:j\w+|call) )([\w.]+)$/,
        (whole, data, code) => places.get(scope + code) ?? places.get(data ?? code) ?? whole,
      ),
    );

    const indices = new Map<number, number>();
    const decoded: string[] = [];
    for (const each of disassemble(bytes.subarray(0, codeEnd))) {
      indices.set(each.address, decoded.length);
      if (!isPadding(each)) decoded.push(each.text);
    }
    const placeOf = (address: number) =>
      address >= codeEnd ? `@pool${address - codeEnd}` : `@${indices.get(address)}`;
    expectSameLines(
      decoded.map((text) => text.replace(/@(\d+)/, (_, address) => placeOf(Number(address)))),
      expected,
    );
    expect(expected.some((text) => /zmm|mm(1[6-9]|[23]\d)|\bk\d/.test(text))).toBe(target === AVX512);
  });
});

test("an instruction with no encoding is refused", () => {
  expect(() => assemble([instruction("add", general(0), immediate(2 ** 31))])).toThrow(/no encoding/);
  const high = vector(16, 256);
  expect(() => assemble([instruction("vpcmpeqd", high, high, high)])).toThrow(/no EVEX form/);
  expect(() => assemble([instruction("jmp", label("nowhere"))])).toThrow(/nowhere/);
});
