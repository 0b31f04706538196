/** What a module asks of a driver and promises it. What it computes is in `translate.gpu.test.ts`. */

import { expect, test } from "vitest";
import { listShader, PLAIN_SPIRV, translateShader } from "../../../src/backends/spirv/translate.ts";
import { read, shaderOf, write } from "./shaders.ts";
import { HAS_TOOLS, validate } from "./tools.ts";

const PRESERVING = { ...PLAIN_SPIRV, signedZeroInfNanPreserve: [32, 64], denormPreserve: [64] };

const float = (b, x) => b.bitcast(x, "f32");
const one = (b, operation, operands = [], type = "i32") => b.intrinsic(operation, operands, [type])[0];
const addFloat = (b, x) => b.intrinsic({ name: "update", memory: 1, action: "addFloat" }, [0, float(b, x)], []);

test.skipIf(!HAS_TOOLS).each([
  ["", PRESERVING, (b, x) => b.mul(x, x)],
  ["Int64", PLAIN_SPIRV, (b, x) => b.convert(b.mul(b.extendUnsigned(x), -(2n ** 60n)), "i32")],
  ["Float64", PLAIN_SPIRV, (b, x) => b.convert(b.unary("sqrt", b.convert(x, "f64")), "i32")],
  ["SignedZeroInfNanPreserve", PRESERVING, (b, x) => b.convert(float(b, x), "i32")],
  ["Float64 SignedZeroInfNanPreserve DenormPreserve", PRESERVING, (b, x) => b.convert(b.convert(x, "f64"), "i32")],
  ["GroupNonUniform", PLAIN_SPIRV, (b) => one(b, { name: "builtin", builtin: "subgroupCount" })],
  ["GroupNonUniformArithmetic", PLAIN_SPIRV, (b, x) => one(b, { name: "subgroupReduce", fn: "max" }, [x])],
  ["AtomicFloat32AddEXT", PLAIN_SPIRV, (b, x) => addFloat(b, x)[0] ?? x],
  ["ShaderClockKHR", PLAIN_SPIRV, (b) => one(b, { name: "clock" })],
  ["Int64", { ...PLAIN_SPIRV, clock: "amd" }, (b) => one(b, { name: "clock" })],
])("a module declares only the capabilities that it uses: %s", (capabilities, features, compute) => {
  const shader = shaderOf((b, thread) => write(b, 1, thread, compute(b, thread)));
  validate(translateShader(shader, features));
  const declared = listShader(shader, features).match(/(?<=OpCapability )\w+/g);
  expect(declared.join(" ")).toBe(`Shader ${capabilities}`.trim());
});

test("a buffer that is written through one view and read through another is marked as aliased", () => {
  const decorations = (build) =>
    listShader(shaderOf(build), PLAIN_SPIRV).match(/buffer\w+ (Aliased|Restrict|NonWritable)/g);
  expect(decorations((b) => write(b, 1, read(b, 0, 0)[0], ...read(b, 0, 4, 4)))).toEqual([
    "buffer0_words NonWritable",
    "buffer0_quads NonWritable",
    "buffer1_quads Restrict",
  ]);
  expect(decorations((b) => write(b, 1, 0, read(b, 1, 4, 4)[2]))).toEqual([
    "buffer1_quads Aliased",
    "buffer1_words Aliased",
  ]);
});

test("four words of shared memory are one access, and an array that is never used so holds words", () => {
  const text = (words) =>
    listShader(
      shaderOf((b, i) => write(b, 1, 0, ...read(b, "shared", b.mul(i, 4), words))),
      PLAIN_SPIRV,
    );
  expect(text(4)).toMatch(/OpAccessChain %Workgroup_u32x4 %shared %\d+\n.* OpLoad %u32x4/);
  expect(text(1)).not.toContain("x4");
});

test("float arithmetic is exact, except for the terms of a sum of products", () => {
  const exact = (compute) => {
    const shader = shaderOf((b) => {
      const operands = read(b, 0, 0, 4).map((word) => float(b, word));
      write(b, 1, 0, b.bitcast(compute(b, ...operands), "i32"));
    });
    return listShader(shader, PLAIN_SPIRV).split("NoContraction").length - 1;
  };
  expect(exact((b, w, x, y, z) => b.div(b.sub(b.add(b.mul(w, x), y), z), w))).toBe(4);
  expect(exact((b, x, y) => b.fma(x, 0.1, y))).toBe(1);
  expect(exact((b, x, y, z) => b.fma(x, y, z))).toBe(0);
  expect(exact((b, x, y, z) => b.operation("opaque", "f32", false, [b.fma(x, y, z)]))).toBe(1);
});
