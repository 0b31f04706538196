/** The AMD form with no AMD GPU: rewritten by spirv-opt and run, and compiled by RADV. */

import { spawnSync } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { openVulkan } from "../../../src/devices/vulkan-node.ts";
import { elementsOf, fetchDataSync, fromElements } from "../../../src/graph/data.ts";
import { gpuDevice } from "../../../src/runtime/gpu/device.ts";
import { referenceDevice } from "../../../src/runtime/reference/device.ts";
import { loadVulkan } from "../../../src/runtime/vulkan/loader-node.ts";
import { disassemble, parse } from "../../../src/spirv-entry.ts";
import { assemble, HAS_TOOLS, withoutAmd } from "../../backends/spirv/tools.ts";
import { scratch } from "../../scratch.ts";
import { difference, identical, within } from "../compare.ts";
import { cubeMapOn } from "./cube-map.ts";
import { reporting } from "./disguises.ts";

const [CLOCK, GCN] = ["VK_KHR_shader_clock", "VK_AMD_gcn_shader"];

/** The driver, offering AMD's extension where it has the Khronos clock. `fault` changes each module's text. */
function openAsAmd(fault = (text: string) => text) {
  const vk = loadVulkan();
  const modules: string[] = [];
  const gpu = openVulkan({
    ...reporting(vk, "VkExtensionProperties", ({ extensionName }) =>
      extensionName === CLOCK ? { extensionName: GCN } : {},
    ),
    vkCreateDevice(physical, info, ...rest) {
      const pNext = vk.link("VkPhysicalDeviceShaderClockFeaturesKHR", { pNext: info.pNext, shaderSubgroupClock: 1 });
      const ppEnabledExtensionNames = info.ppEnabledExtensionNames.map((name) => (name === GCN ? CLOCK : name));
      return vk.vkCreateDevice(physical, { ...info, pNext, ppEnabledExtensionNames }, ...rest);
    },
    vkCreateShaderModule(device, info, ...rest) {
      const text = disassemble(parse(info.pCode), { names: true });
      modules.push(text);
      const pCode = withoutAmd(assemble(fault(text), "--target-env", "vulkan1.1"));
      return vk.vkCreateShaderModule(device, { ...info, pCode, codeSize: pCode.length }, ...rest);
    },
  });
  // Those of the probe.
  modules.length = 0;
  return { gpu, modules };
}

/** RADV 22.3 divides by the major component with its sign. */
const mirrored = (text: string) =>
  text.replace(/^.* = OpFunction /m, "%half = OpConstant %f32 0.5 %one = OpConstant %f32 1\n$&").replace(
    /(%\d+) = OpExtInst %f32x2 (%\d+) CubeFaceCoordAMD (%\d+)/g,
    `$1right = OpExtInst %f32x2 $2 CubeFaceCoordAMD $3
       $1face = OpExtInst %f32 $2 CubeFaceIndexAMD $3
       $1axis = OpFMul %f32 $1face %half
       $1half = OpFMod %f32 $1axis %one
       $1odd = OpFAdd %f32 $1half $1half
       $1ones = OpCompositeConstruct %f32x2 %one %one
       $1wrong = OpFSub %f32x2 $1ones $1right
       $1change = OpFSub %f32x2 $1wrong $1right
       $1step = OpVectorTimesScalar %f32x2 $1change $1odd
       $1 = OpFAdd %f32x2 $1right $1step`,
  );

const triples = (values: number[]) => values.flatMap((x) => values.flatMap((y) => values.map((z) => [x, y, z])));
const tensorOf = (directions: number[][]) => fromElements("float32", [directions.length, 3], directions.flat());

/** Faces, edges, corners and signed zeros, at ordinary lengths and at both ends of the range. */
const DIRECTIONS = tensorOf([
  ...[1, 0.1, 1.5e38, 2 ** -124].flatMap((scale) => triples([-2, -0.7, -0, 0, 0.7, 2].map((v) => v * scale))),
  [1, -Infinity, 2],
  [3e38, 1e-38, -1],
]);

function run(device, directions = DIRECTIONS) {
  const program = cubeMapOn(device);
  const results = program.runSync([directions], { threads: 1 }).map(fetchDataSync);
  program.dispose();
  return results;
}

function expectReference(device) {
  const [[faces, places], expected] = [run(device), run(referenceDevice)];
  expect(difference(faces, expected[0], identical)).toBeUndefined();
  expect(difference(places, expected[1], within(2 ** -23))).toBeUndefined();
}

describe.skipIf(!HAS_TOOLS)("rewritten by spirv-opt", () => {
  test("the cube-map instructions give what the reference does", () => {
    const { gpu, modules } = openAsAmd();
    expect(gpu.features.cubeFaces).toBe(true);
    expectReference(gpuDevice(gpu));
    expect(modules.join()).toContain("CubeFaceIndexAMD");
    expect(modules.join()).toContain("CubeFaceCoordAMD");
  });

  test("a driver that mirrors the negative faces gets plain arithmetic", () => {
    const { gpu, modules } = openAsAmd(mirrored);
    expect(gpu.features.cubeFaces).toBe(false);
    expectReference(gpuDevice(gpu));
    expect(modules.join()).not.toContain("CubeFace");

    gpu.features = { ...gpu.features, cubeFaces: true };
    const [, places] = run(
      gpuDevice(gpu),
      tensorOf([
        [-2, 1, 0.5],
        [2, 1, 0.5],
      ]),
    );
    expect([...elementsOf(places)], "what it would have got wrong").toEqual([0.375, 0.75, 0.375, 0.25]);
  });

  test("TimeAMD counts", async () => {
    const { gpu, modules } = openAsAmd();
    const ticks = await cubeMapOn(gpuDevice(gpu)).clocks([DIRECTIONS], { threads: 1 });
    expect(Math.min(...ticks)).toBeGreaterThan(0);
    expect(modules.join()).toContain("TimeAMD");
  });
});

const RADV = "/usr/share/vulkan/icd.d/radeon_icd.x86_64.json";

test.for([
  ["vega10", /s_memtime/, 32],
  ["navi21", /s_getreg_b32/, 20],
])("RADV compiles it to the instructions of %s", ([family, clock, clockBits], { skip }) => {
  skip(!existsSync(RADV) && process.env.CI !== "true", "it needs RADV, from Debian's mesa-vulkan-drivers");
  const child = fileURLToPath(new URL("radv.ts", import.meta.url));
  // Node makes a pipe non-blocking, and the driver then drops whatever part of its listing does not fit.
  const listing = scratch()("listing");
  const file = openSync(listing, "w");
  const { status, stdout } = spawnSync(process.execPath, ["--import", "tsx", child], {
    encoding: "utf8",
    env: { ...process.env, VK_ICD_FILENAMES: RADV, RADV_FORCE_FAMILY: family, RADV_DEBUG: "shaders,nocache" },
    stdio: ["ignore", "pipe", file],
    timeout: 100_000,
  });
  closeSync(file);
  const stderr = readFileSync(listing, "utf8");
  expect(status, stderr.slice(-2000)).toBe(0);
  for (const instruction of [/v_cubeid_f32/, /v_cubesc_f32/, /v_cubetc_f32/, clock])
    expect(instruction.test(stderr), String(instruction)).toBe(true);
  expect(JSON.parse(stdout)).toMatchObject({ cubeFaces: true, clockBits });
});
