/** The kit's trial of the tuner: the tiling that it finds for a square product of each kind. */

import { planOf } from "../../src/compile/compile.ts";
import { requestDevice } from "../../src/devices/devices.ts";
import { zeros } from "../../src/graph/data.ts";
import { launchesOf } from "../../src/image/plan.ts";
import type { ShaderTarget } from "../../src/image/target.ts";
import { matmul } from "../../src/ops/index.ts";
import { atOnce } from "../../src/stages.ts";
import { tune } from "../../src/variants/tuner.ts";
import { graphOf } from "../../test/schedule/plans.ts";

const device = await requestDevice("vulkan");
const side = Number(process.env.TUNING_SIDE ?? 2048);
for (const dtype of ["float32", "float16", "int8"] as const) {
  const square = zeros(dtype, [side, side]);
  const graph = graphOf((g, [a, b]) => [matmul(g, a, b)], [square, square]);
  const { plan } = atOnce(planOf(graph, device.target as ShaderTarget, []));
  const report = await tune(plan, new Map(), { device, threads: 1 });
  const tilings = launchesOf(plan).flatMap(({ kernel }) => (kernel.kind === "contraction" ? kernel.tiling : []));
  console.log(dtype, JSON.stringify(report), JSON.stringify(tilings));
  if (report.wrong > 0) process.exitCode = 1;
}
