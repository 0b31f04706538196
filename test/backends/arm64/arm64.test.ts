/** The AArch64 back end, as far as it can be checked without running it. `npm run check:platforms` runs it. */

import { execFileSync, spawnSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { arm64, NEON } from "../../../src/backends/arm64/arm64.ts";
import { Arm64Assembler, placeholdersOf, printInstruction } from "../../../src/backends/arm64/encode.ts";
import { FORMS } from "../../../src/backends/arm64/instructions.ts";
import {
  general,
  immediate,
  instruction,
  type Line,
  label,
  memory,
  printLine,
  vector,
} from "../../../src/backends/machine/assembly.ts";
import { compileModule, listModule } from "../../../src/backends/machine/module.ts";
import { Inspection } from "../../../src/compile/inspect.ts";
import { poolFunctions } from "../../../src/lower/cpu/pool.ts";
import { specialize } from "../../../src/optimize/specialize.ts";
import { tensor } from "../../onnx/write.ts";
import { Random } from "../../random.ts";
import { scratch } from "../../scratch.ts";
import { randomProgram } from "../../ssa/programs.ts";

function has(tool: string): boolean {
  if (!spawnSync(tool, ["--version"]).error) return true;
  if (process.env.CI === "true") throw new Error(`${tool} is missing`);
  console.warn(`SKIPPING the tests that need ${tool}`);
  return false;
}

/** What GNU's disassembler makes of our bytes, and of those that its assembler makes of our text. */
function bothListings(bytes: Uint8Array, text: string): string[][] {
  const folder = scratch({ "ours.bin": bytes, "theirs.s": `.arch armv8.2-a+dotprod+i8mm\n${text}\n` });
  const binutil = (name: string, ...args: string[]) =>
    execFileSync(`aarch64-linux-gnu-${name}`, args, { cwd: folder(), encoding: "utf8", maxBuffer: 2 ** 28 });
  binutil("as", "theirs.s", "-o", "theirs.o");
  binutil("ld", "-Ttext=0", "-e0", "theirs.o", "-o", "theirs.elf");
  binutil("objcopy", "-Obinary", "theirs.elf", "theirs.bin");
  return ["ours", "theirs"].map((name) =>
    binutil("objdump", "-Dz", "-bbinary", "-maarch64", `${name}.bin`)
      .split("\n")
      .filter((line) => /^ +\w+:/.test(line)),
  );
}

describe.runIf(has("aarch64-linux-gnu-objdump"))("beside GNU's tools", () => {
  test("every form, with random operands", () => {
    const [random, start, end] = [new Random(1), label("start"), label("end")];
    const lines: Line[] = Object.keys(FORMS).flatMap((mnemonic) =>
      Array.from({ length: 24 }, () => {
        const isFixed = /^fmov/.test(mnemonic);
        const generalBits = random.pick([32, 64]);
        const floatBits = isFixed ? generalBits : random.pick([32, 64]);
        const size = /(b|h|w|s|x|d|q|\d)$/.exec(mnemonic)?.[1];
        const bytes = { b: 1, h: 2, w: 4, s: 4, q: 16 }[size] ?? 8;
        const numbers = random.shuffled([...Array(31).keys()]);
        const values = {
          "{twelve}": () => random.integer(1, 4095) << random.pick([0, 12]),
          "{half}": () => random.integer(0, generalBits * 4096 - 1),
          "{left}": () => random.integer(0, generalBits - 1),
          "{right}": () => random.integer(0, generalBits - 1),
          "{lanesLeft}": () => random.integer(0, 31),
          "{lanesRight}": () => random.integer(1, 31),
        };
        const operands = placeholdersOf(mnemonic).map((name, i) => {
          if (name === "{address}")
            return memory(
              random.integer(0, 31),
              random.pick([random.integer(0, 255), bytes * random.integer(0, 4095)]),
              8 * bytes,
            );
          if (/^\{(far|near|page|low)/.test(name)) return random.pick([start, end]);
          if (name.startsWith("{")) return immediate(values[name]?.() ?? random.integer(0, 13));
          return "RWX".includes(name[0]) ? general(numbers[i], generalBits) : vector(numbers[i], floatBits);
        });
        return instruction(mnemonic, ...operands);
      }),
    );
    const all: Line[] = [start, ...lines, { kind: "align", bytes: 16 }, end, instruction("ret")];
    const assembler = new Arm64Assembler();
    assembler.append(all);
    const [ours, theirs] = bothListings(
      assembler.finish().bytes,
      all.map((line) => printLine(line, printInstruction)).join("\n"),
    );
    expect(ours.filter((line, i) => line !== theirs[i] || line.includes("undefined"))).toEqual([]);
    expect(ours.length).toBeGreaterThan(lines.length);
  });

  test.each([0, 1, 2, 3])("a whole random program, %d", (seed) => {
    const [{ module }, isa, foreign] = [randomProgram(seed, NEON), arm64(NEON), { convention: "standard" } as const];
    const text = listModule(module, isa, foreign);
    // Each function numbers its labels from 0.
    let functions = 0;
    const unique = text.split("\n").map((line) => {
      functions += Number(/^\w+:$/.test(line));
      return line.replace(/\.L(\d+)/, `.L${functions}_$1`);
    });
    const [ours, theirs] = bothListings(compileModule(module, isa, foreign).bytes, unique.join("\n"));
    expect(ours).toEqual(theirs);
    expect(text).not.toMatch(/\b[wx](18|29)\b/);
  });
});

test("the pool's atomic operations acquire and release, and new code is fetched afresh", () => {
  const { functions, serve } = poolFunctions(NEON);
  const listing = listModule({ functions: [...functions, serve], exports: [] }, arm64(NEON));
  const ordered = listing
    .split(/^(?=\w+:$)/m)
    .slice(1)
    .map((text) => [text.split(":")[0], text.match(/\b(ldar|stlr|ldaxr|stlxr|ldxr|stxr)\b/g)?.join(" ") ?? ""]);
  expect(Object.fromEntries(ordered)).toEqual({
    drain: "ldar ldaxr stlxr ldaxr stlxr",
    share: "ldaxr stlxr stlr stlr ldar ldar ldar stlr",
    launch: "",
    serve: "ldar ldar ldar ldaxr stlxr ldaxr stlxr",
  });
  expect(listing.match(/isb\n +blr/g)).toHaveLength(listing.match(/blr/g).length);
});

describe("the inner loop of a product", () => {
  /** Of all the innermost loops, the one with the most multiplications. */
  function innerLoop(left: "float32" | "uint8", right: "float32" | "int8", mnemonic: string): string[] {
    const weights = tensor(right, [384, 1536], (i) => (i % 201) - 100);
    const expand = (g, [x]) => {
      const [a, b] = [x, g.constant(weights)].map((operand) =>
        left === "float32" ? operand : g.cast(operand, "int32"),
      );
      return [g.contract(a, [0, 2], b, [2, 1], 2)];
    };
    const { graph } = specialize({ declared: [["rows", 384]], expand }, [tensor(left, [128, 384], () => 1)]);
    const isa = mnemonic === "smmla" ? "neon-i8mm" : "neon-dot";
    const code = new Inspection(graph, { kind: "native", isa }, [], new Map([["rows", 128]])).listing("code");
    const loops = [...code.matchAll(/^(\.L\d+):\n((?: .*\n)*? +b\.\w+ \1\n)/gm)].map(([, , body]) =>
      body.trimEnd().split("\n"),
    );
    const count = (loop: string[]) => loop.filter((line) => line.includes(mnemonic)).length;
    return loops.sort((a, b) => count(b) - count(a))[0];
  }

  const KINDS = [
    ["float32", "float32", "fmla"],
    ["uint8", "int8", "sdot"],
  ] as const;

  test.each(KINDS)("of %s by %s multiplies by lane, and never spills", (left, right, mnemonic) => {
    const loop = innerLoop(left, right, mnemonic);
    expect(loop.filter((line) => line.includes(mnemonic) && line.endsWith("[0]")).length).toBeGreaterThanOrEqual(48);
    expect(loop.filter((line) => /\bsp\b|mov v/.test(line))).toEqual([]);
  });

  test("of bytes on matrix instructions never spills", () => {
    const loop = innerLoop("uint8", "int8", "smmla");
    expect(loop.filter((line) => line.includes("smmla"))).toHaveLength(48);
    expect(loop.filter((line) => /\bsp\b|mov v/.test(line))).toEqual([]);
  });

  // A model of a core, and no measurement. The limit is that of the multiplications alone, with nothing to wait for.
  describe.runIf(has("llvm-mca-19"))("by llvm-mca", () => {
    const cyclesOf = (cpu: string, lines: string[]) => {
      const input = `top:\n${lines.join("\n").replace(/\.L\d+/, "top")}\n`;
      const report = execFileSync("llvm-mca-19", ["-mtriple=aarch64", `-mcpu=${cpu}`, "-iterations=200"], {
        input,
        encoding: "utf8",
      });
      return Number(/Total Cycles: +(\d+)/.exec(report)[1]);
    };
    test.each([
      ...["neoverse-n1", "neoverse-v2", "apple-m1"].flatMap((cpu) => KINDS.map((kind) => [cpu, ...kind] as const)),
      ...["neoverse-v2", "apple-m2"].map((cpu) => [cpu, "uint8", "int8", "smmla"] as const),
    ])("on %s, %s by %s reaches 85%% of the multipliers' throughput", (cpu, left, right, mnemonic) => {
      const loop = innerLoop(left, right, mnemonic);
      const share =
        cyclesOf(
          cpu,
          loop.filter((line) => line.includes(mnemonic)),
        ) / cyclesOf(cpu, loop);
      expect(share).toBeGreaterThanOrEqual(0.85);
    });
  });
});
