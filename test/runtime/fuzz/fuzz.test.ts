/** A short, seeded run of the fuzzer. `npm run fuzz` makes long ones. */

import { expect, test, vi } from "vitest";
import * as wasm from "../../../src/backends/wasm/wasm.ts";
import { TRIAL_MODULES } from "../../../src/compile/support/wasm.ts";
import { cpuDevice } from "../../../src/runtime/cpu/device.ts";
import { wasmHost } from "../../../src/runtime/wasm/host.ts";
import { type Block, blocksOf } from "../../../src/ssa/ssa.ts";
import { COMPILED_TARGETS, defineTarget } from "../targets.ts";
import { check, shrink } from "./check.ts";
import { Coverage } from "./coverage.ts";
import { generate, type Sample } from "./generate.ts";

test.each([
  { capacity: 100, count: 12 },
  { capacity: 1500, count: 8 },
  { capacity: 30_000, count: 2 },
])("$count random graphs of up to $capacity elements agree with the interpreter", ({ capacity, count }) => {
  for (let seed = capacity; seed < capacity + count; seed++) {
    expect(
      check(generate(seed, capacity), ["reference", ...COMPILED_TARGETS]),
      `--seed ${seed} --capacity ${capacity}`,
    ).toBeUndefined();
  }
});

test("shrinking leaves only the node that a fault needs, and no check", () => {
  const contracts = ({ graph }: Sample) => graph.nodes.some(({ op }) => op.kind === "contract");
  let seed = 0;
  const isChecked = ({ graph }: Sample) => graph.nodes.some(({ op }) => op.kind === "check");
  while (!contracts(generate(seed, 100)) || !isChecked(generate(seed, 100))) seed++;
  const { graph, calls } = shrink(generate(seed, 100), contracts);
  expect(graph.nodes.map(({ op }) => op.kind).filter((kind) => kind !== "constant")).toEqual(["contract"]);
  expect(calls).toHaveLength(1);
});

test("a fault planted in a back end is found, and shrunk to the comparison that shows it", () => {
  const plant = ({ instructions }: Block): void => {
    for (const instruction of instructions) {
      if (instruction.kind === "operation" && instruction.opcode === "le" && instruction.result.vector)
        Object.assign(instruction, { opcode: "lt" });
      blocksOf(instruction).forEach(plant);
    }
  };
  defineTarget("planted", cpuDevice(wasmHost(TRIAL_MODULES)));
  const { compileWasm } = wasm;
  using _ = vi.spyOn(wasm, "compileWasm").mockImplementation((module, features) => {
    for (const { body } of module.functions) plant(body);
    return compileWasm(module, features);
  });
  let fault: string | undefined;
  for (let seed = 0; seed < 200 && fault === undefined; seed++) fault = check(generate(seed, 100, 2), ["planted"]);
  expect(fault).toMatch(/^planted.* differ/);
  expect(fault.match(/^ +%\d+.* = \w+/gm)).toEqual([expect.stringContaining("lessEqual")]);
});

test("coverage names what no graph has held", () => {
  const coverage = new Coverage();
  const { graph } = generate(1, 100, 1);
  coverage.add(graph);
  const [met, missed] = [1, 0].map((hits) =>
    [...coverage.hits].flatMap(([name, count]) => (count === hits ? name : [])),
  );
  expect(met).toContain(graph.outputs[0].dtype);
  expect(`${coverage}`).toContain(`Never met: ${missed.join(", ")}.`);
});
