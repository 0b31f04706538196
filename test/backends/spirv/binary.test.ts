/** The parser, the writer and the disassembler, against glslang and spirv-as. */

import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { generateTables, HEADERS, TABLES } from "../../../scripts/spirv-tables.ts";
import { TensorkilnError } from "../../../src/error.ts";
import { disassemble, ModuleBuilder, parse, serialize } from "../../../src/spirv-entry.ts";
import { Random } from "../../random.ts";
import { refusal } from "../../scratch.ts";
import { assemble, compileGlsl, HAS_TOOLS } from "./tools.ts";

const MUTATIONS = Number(process.env.SPIRV_MUTATIONS ?? 300);

const SAMPLES = [
  ["literals.comp", "--target-env", "vulkan1.1"],
  ["sky.frag", "-g"],
  ["place.vert", "-gVS"],
  ["split.geom", "--target-env", "vulkan1.3", "-g"],
  ["cast.rgen", "--target-env", "vulkan1.2"],
];

const compiled = new Map();
function sample(name) {
  if (!compiled.has(name)) {
    const [, ...options] = SAMPLES.find(([each]) => each === name);
    compiled.set(name, compileGlsl(name, readFileSync(new URL(`shaders/${name}`, import.meta.url)), ...options));
  }
  return compiled.get(name).slice();
}

const wordsOf = (bytes) => new Uint32Array(bytes.buffer);
const expectSame = (actual, expected) => expect(Buffer.compare(actual, expected), "the bytes' order").toBe(0);

/** Past the header, since the assembler signs that. */
function expectRoundTrip(binary) {
  const module = parse(binary);
  expectSame(serialize(module), binary);
  expectSame(assemble(disassemble(module), "--preserve-numeric-ids").subarray(20), binary.subarray(20));
  return module;
}

function library(build) {
  const b = new ModuleBuilder();
  b.add("OpCapability", "Linkage");
  b.add("OpMemoryModel", "Logical", "GLSL450");
  build(b);
  return b.finish();
}

/** The index of each instruction's first word. */
function startsOf(words) {
  const starts = [];
  for (let start = 5; start < words.length; start += words[start] >>> 16) starts.push(start);
  return starts;
}

describe.skipIf(!HAS_TOOLS)("with SPIRV-Tools and glslang", () => {
  test.each(SAMPLES)("%s comes back as the same bytes, from a module and from its text", (name) => {
    const module = expectRoundTrip(sample(name));
    // The assembler numbers ids as they come, whatever they are called.
    expectSame(assemble(disassemble(module, { names: true })), assemble(disassemble(module)));
  });

  test("the text has the specification's words", () => {
    const text = disassemble(parse(sample("literals.comp")), { names: true });
    expect(text).toContain("%BIG = OpSpecConstant %i64 -5000000000\n");
    expect(text).toContain("OpConstant %u64 18364758544493064720\n");
    expect(text).toContain("%f64_0_1 = OpConstant %f64 0.1\n");
    expect(text).toContain("= OpSpecConstantOp %i32 IMul %SIDE %SIDE\n");
    expect(text).toMatch(/OpSwitch %\d+ %\d+ -1 %\d+ 2147483647 %\d+\n/);
    expect(text).toMatch(/OpLoopMerge %\d+ %\d+ DependencyLength 4\n/);
    expect(disassemble(parse(sample("sky.frag")))).toMatch(/OpExtInst %\d+ %\d+ CubeFaceCoordAMD %\d+\n/);
  });

  test("source text is kept, even if it is Latin-1 and too long for one instruction", () => {
    const source = Buffer.from(`#version 450\r\n// na\xefve ${"long ".repeat(60_000)}\r\nvoid main() {}`, "latin1");
    const { instructions } = expectRoundTrip(compileGlsl("text.comp", source, "-g"));
    const parts = instructions.filter(({ opcode }) => opcode.startsWith("OpSource"));
    expect(parts.map(({ operands }) => operands.at(-1).kind)).toEqual(["bytes", "string"]);
  });

  test("the cases of a switch are as wide as its selector", () => {
    const binary = assemble(`OpCapability Linkage OpMemoryModel Logical GLSL450
      %void = OpTypeVoid %fn = OpTypeFunction %void %long = OpTypeInt 64 1 %x = OpUndef %long
      %f = OpFunction %void None %fn
      %entry = OpLabel OpSwitch %x %end -9223372036854775808 %end 7 %end
      %end = OpLabel OpReturn OpFunctionEnd`);
    const { operands } = expectRoundTrip(binary).instructions.find(({ opcode }) => opcode === "OpSwitch");
    expect(operands.filter(({ kind }) => kind === "number").map(({ value }) => value)).toEqual([-(2n ** 63n), 7n]);
  });

  test("every kind of float keeps its bits through the text", () => {
    const random = new Random(1);
    const module = library((b) => {
      for (const width of [16, 32, 64]) b.add("OpTypeFloat", width);
    });
    const constants = [
      [16, 10n],
      [32, 23n],
      [64, 52n],
    ].flatMap(([width, fractionBits], i) => {
      const top = (1n << (BigInt(width - 1) - fractionBits)) - 1n;
      const any = () => (BigInt(random.bits()) << 32n) | BigInt(random.bits());
      const edges = [0n, 1n, top - 1n, top].flatMap((exponent) =>
        [0n, 1n, 1n << (fractionBits - 1n), -1n, any()].map(
          (fraction) => (exponent << fractionBits) | BigInt.asUintN(Number(fractionBits), fraction),
        ),
      );
      // The shortest decimal of this float32 rounds to another, unless it is read as a float64 first.
      const magnitudes = [...edges, 0x15ae43fdn, 0x15ae43fen, ...Array.from({ length: 300 }, any)];
      return [...magnitudes, ...edges.map((bits) => bits | (1n << BigInt(width - 1)))].map((bits) => ({
        opcode: "OpConstant",
        type: i + 1,
        operands: [{ kind: "number", type: { kind: "float", width }, value: BigInt.asUintN(width, bits) }],
      }));
    });
    const instructions = [...module.instructions, ...constants.map((each, i) => ({ ...each, result: 4 + i }))];
    expectRoundTrip(serialize({ ...module, instructions, bound: 4 + constants.length }));
  });

  test("names stay text", () => {
    const names = [
      'a" OpKill "',
      "back\\",
      "two\nlines ; OpKill\r\n",
      "\ufeffmark",
      "",
      "7",
      "%x",
      "x",
      "x",
      "x_9",
      "😀",
    ];
    const module = library((b) => {
      for (const name of names) b.add("OpName", b.add("OpTypeStruct"), name);
    });
    for (const text of [disassemble(module), disassemble(module, { names: true })]) {
      const { instructions } = parse(assemble(text));
      expect(instructions.map(({ opcode }) => opcode)).toEqual(module.instructions.map(({ opcode }) => opcode));
      expect(instructions.flatMap(({ opcode, operands }) => (opcode === "OpName" ? operands[1].value : []))).toEqual(
        names,
      );
    }
  });

  test("byte order and alignment make no difference", () => {
    const binary = sample("literals.comp");
    const module = parse(binary);
    expect(parse(Buffer.from(binary).swap32())).toEqual(module);
    for (const form of [Uint8Array.of(0, ...binary).subarray(1), wordsOf(binary), binary.buffer])
      expectSame(serialize(parse(form)), binary);
  });

  test("a module that is cut anywhere is refused", async () => {
    const binary = sample("split.geom");
    const cuts = startsOf(wordsOf(binary)).flatMap((start) => [4 * start - 4, 4 * start, 4 * start + 1]);
    for (const length of [0, 3, 4, ...cuts])
      expect(await refusal(() => parse(binary.subarray(0, length)))).toMatch(/^model: .* truncated or corrupt: /);
  });

  test.each([
    ["header", 0, 0x72657623, /no SPIR-V binary/],
    ["header", 1, 0x20000, /its version is 0x20000/],
    ["header", 3, 2, /defines %\d+, but ids run from 1 to 1/],
    ["OpCapability", 0, 17, /OpCapability at byte 20: its length is 0/],
    ["OpCapability", 0, 0x2ffff, /at byte 20: 65535 is no opcode in SPIR-V 1.6/],
    ["OpCapability", 0, 0x10011, /operand 1 \(Capability\) is missing/],
    ["OpCapability", 0, 0x30011, /too many operands/],
    ["OpCapability", 1, 99999, /99999 is no Capability/],
    ["OpFunction", 3, 1 << 30, /is no FunctionControl/],
    ["OpExtInstImport", 2, 0xff414141, /not UTF-8/],
    ["OpExtInstImport", 2, 0x41004141, /a string goes on after its end/],
    ["OpExtInstImport", 5, 0x41414141, /it ends before its operands do/],
    ["OpExtInstImport", 2, 0x41414141, /"AAAA.std.450" is no instruction set/],
    ["OpExtInst", 3, 2, /%2 is no imported instruction set/],
    ["OpConstant", 1, 1, /its literal needs an integer or float type/],
    ["OpLabel", 1, 2, /%2 is defined twice/],
    ["OpBranch", 1, 9999, /OpBranch uses %9999, which nothing defines/],
  ])("a wrong word in %s, at %d, is named", async (opcode, offset, word, message) => {
    const binary = sample("literals.comp");
    const index = parse(binary).instructions.findIndex((instruction) => instruction.opcode === opcode);
    const words = wordsOf(binary);
    words[(startsOf(words)[index] ?? 0) + offset] = word;
    expect(await refusal(() => parse(binary))).toMatch(message);
  });

  test("a mutated module is refused, or comes back as it is", { timeout: 600_000 }, () => {
    let accepted = 0;
    for (let seed = 0; seed < MUTATIONS; seed++) {
      const random = new Random(seed);
      const words = [...wordsOf(sample(random.pick(SAMPLES)[0]))];
      const starts = startsOf(words);
      for (let left = random.integer(1, 2); left > 0; left--) {
        const [at, instruction] = [random.integer(1, words.length - 1), random.pick(starts)];
        random.pick([
          () => words.splice(at, 1, words[at] ^ (1 << random.integer(0, 31))),
          () => words.splice(at, 1, random.pick([0, -1, random.bits(), random.integer(1, 70)])),
          () => words.splice(at, random.integer(0, 3), ...words.slice(instruction, instruction + random.integer(0, 4))),
          () => words.splice(instruction, 1, (words[instruction] & 0xffff0000) | random.integer(0, 400)),
          () => words.splice(instruction, words[instruction] >>> 16),
        ])();
      }
      const binary = new Uint8Array(Uint32Array.from(words).buffer);
      let module: ReturnType<typeof parse>;
      try {
        module = parse(binary);
      } catch (error) {
        expect(error, `seed ${seed}`).toBeInstanceOf(TensorkilnError);
        continue;
      }
      accepted++;
      expectSame(serialize(module), binary);
      expect(disassemble(module, { names: true })).toContain("OpMemoryModel");
    }
    expect(accepted).toBeGreaterThan(MUTATIONS / 20);
    expect(accepted).toBeLessThan(MUTATIONS / 2);
  });
});

test("what is not bytes is refused", async () => {
  expect(await refusal(() => parse("shader.spv"))).toMatch(/^argument: parse: expected the module's bytes/);
});

test.each([
  [{ opcode: "OpNothing", operands: [] }, "there is no such instruction"],
  [{ opcode: "OpBranch", operands: [{ kind: "id", value: -1 }] }, "-1 does not fit a word"],
  [{ opcode: "OpExtension", operands: [{ kind: "string", value: "a\0b" }] }, "a string cannot hold a zero"],
  [{ opcode: "OpExtension", operands: [{ kind: "string", value: "a".repeat(2 ** 18) }] }, "it needs 65538 words"],
  [{ opcode: "OpCapability", operands: [{ kind: "enumerant", enumeration: "Capability", value: "X" }] }, "X is no"],
])("an instruction that has no encoding is refused: %#", async (instruction, message) => {
  const module = { ...library(() => {}), instructions: [instruction] };
  expect(await refusal(() => serialize(module))).toContain(`argument: serialize: ${instruction.opcode}: ${message}`);
});

test("the tables are what the script makes of their revision of the grammar", ({ skip }) => {
  const revisionOf = (text) => /REVISION = .*/.exec(text)[0];
  const tables = readFileSync(TABLES, "utf8");
  const generated = existsSync(HEADERS) && generateTables(HEADERS);
  skip(!generated || revisionOf(generated) !== revisionOf(tables), "that revision is not installed");
  expect(tables).toBe(generated);
});
