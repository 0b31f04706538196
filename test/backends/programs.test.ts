/** Every back end against the evaluator, on random programs that need more registers than there are. */

import { expect, test } from "vitest";
import { listModule } from "../../src/backends/machine/module.ts";
import { AVX2, AVX512, x64 } from "../../src/backends/x64/x64.ts";
import { backEndFor } from "../../src/compile/cpu.ts";
import { verifyFunction } from "../../src/ssa/verify.ts";
import { Random } from "../random.ts";
import { HOSTS, openHost } from "../runtime/targets.ts";
import { evaluate } from "../ssa/evaluate.ts";
import { randomProgram } from "../ssa/programs.ts";

const PROGRAMS = Number(process.env.SSA_PROGRAMS ?? 60);

test.each(HOSTS)("random programs compute on %s what the evaluator does", (name) => {
  const host = openHost(name);
  const { target, emit } = backEndFor(host.target);
  for (let seed = 0; seed < PROGRAMS; seed++) {
    const { module, bytes } = randomProgram(seed, target);
    module.functions.forEach(verifyFunction);
    const random = new Random(seed);
    const memory = new Uint8Array(Uint32Array.from({ length: bytes / 4 }, () => random.bits()).buffer);
    const [block, code] = [host.allocate(bytes), host.load(emit(module))];
    block.bytes().set(memory);

    const result = evaluate(module.exports[0], [0n], new DataView(memory.buffer), target.lanes);
    expect(code.enter(block.address), `the result of program ${seed}`).toBe(Number(result));
    const wrong = block.bytes().findIndex((byte, i) => byte !== memory[i]);
    expect(wrong, `the first wrong byte of program ${seed}`).toBe(-1);
    code.free();
    block.free();
  }
});

test.each(Object.entries({ AVX2, AVX512 }))("the programs make %s spill from both banks", (_, target) => {
  const listings = Array.from({ length: 12 }, (_, seed) => listModule(randomProgram(seed, target).module, x64(target)));
  const withoutCalls = listings
    .map((text) => text.slice(0, text.indexOf("mix:")))
    .filter((text) => !text.includes("call"));
  const run = withoutCalls.join("\n");
  expect(run).toMatch(/mov .WORD PTR \[rsp/);
  expect(run).toMatch(/vmov.ps .MMWORD PTR \[rsp/);
});
