/** The process of radv.ts that has the driver. It names each kernel on the stream where the driver then lists it. */

import { writeSync } from "node:fs";
import * as spirv from "../../src/backends/spirv/translate.ts";
import { compile } from "../../src/compile/compile.ts";
import { provideSpirv } from "../../src/compile/shaders.ts";
import { type TensorData, zeros } from "../../src/graph/data.ts";
import type { GpuImage } from "../../src/image/image.ts";
import { attention } from "../../src/ops/attention.ts";
import { conv } from "../../src/ops/convolution.ts";
import { matmul } from "../../src/ops/index.ts";
import { chooseAdapter, createDevice, createInstance } from "../../src/runtime/vulkan/adapter.ts";
import { loadVulkan } from "../../src/runtime/vulkan/loader-node.ts";
import { Pipelines } from "../../src/runtime/vulkan/pipelines.ts";
import { atOnce } from "../../src/stages.ts";
import { type Expand, graphOf } from "../../test/schedule/plans.ts";

const MATRIX = "v_wmma_f32_16x16x16_f16";

const product: Expand = (g, [a, b]) => [matmul(g, a, b)];
const attending: Expand = (g, [q, k, v]) => {
  g.roundsProducts = true;
  return [attention(g, q, k, v, { causal: true })];
};
const heads = (size: number): TensorData[] => [8, 2, 2].map((count) => zeros("float32", [count, 1024, size]));
const squares = (dtype: "float16" | "int8", size: number): TensorData[] => [0, 1].map(() => zeros(dtype, [size, size]));

const PROGRAMS: readonly (readonly [string, string, Expand, TensorData[]])[] = [
  ["a float16 product of 4096²", MATRIX, product, squares("float16", 4096)],
  ["a float16 product of 256²", MATRIX, product, squares("float16", 256)],
  [
    "a float16 convolution",
    MATRIX,
    (g, [x, w]) => [conv(g, x, w, {})],
    [zeros("float16", [1, 64, 58, 58]), zeros("float16", [64, 64, 3, 3])],
  ],
  ["attention with heads of 64", MATRIX, attending, heads(64)],
  ["attention with heads of 128", MATRIX, attending, heads(128)],
  [
    "a product of bytes",
    "v_dot4",
    (g, inputs) =>
      product(
        g,
        inputs.map((x) => g.cast(x, "int32")),
      ),
    squares("int8", 4096),
  ],
];

provideSpirv(spirv);
const vk = loadVulkan();
const adapter = chooseAdapter(vk, createInstance(vk), undefined);
const pipelines = new Pipelines(vk, createDevice(vk, adapter));
const target = {
  kind: "gpu",
  features: adapter.target,
  language: { name: "spirv", ...adapter.spirv },
  watchesLoops: false,
  clocked: false,
} as const;
for (const [name, instruction, expand, inputs] of PROGRAMS) {
  const { kernels } = atOnce(compile(graphOf(expand, inputs), { target, donated: [], numbers: new Map() })) as GpuImage;
  const { grids } = kernels.reduce((a, b) => (a.work > b.work ? a : b));
  const { shader } = grids.find(({ margin = 0 }) => (margin as number) >= 0) ?? grids[0];
  writeSync(process.stderr.fd, `kernel: ${name}; ${instruction}\n`);
  pipelines.create(shader.name, shader.code as Uint8Array, shader.writable.length, shader.subgroup);
}
