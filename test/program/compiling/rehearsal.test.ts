import { expect, test } from "vitest";
import { wasmTarget } from "../../../src/image/target.ts";
import { rehearse } from "../../../src/program/compiling/rehearsal.ts";

test.each([{ kind: "x64", isa: "avx2" }, wasmTarget({ relaxedSimd: true, sharedMemory: true })])(
  "the practice model compiles for $kind, in stages that a job can come between",
  (target) => {
    expect([...rehearse(target)].length).toBeGreaterThan(20);
  },
);
