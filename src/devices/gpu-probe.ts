/** Small shaders that tell, as a GPU is opened, what its driver gets wrong. */

import { emitShader, gpuTargetOf } from "../compile/shaders.ts";
import type { ShaderCode } from "../image/image.ts";
import { roundUp } from "../runtime/alignment.ts";
import type { Device } from "../runtime/device.ts";
import { gpuDevice } from "../runtime/gpu/device.ts";
import type { Gpu, Readback, Resource } from "../runtime/gpu/gpu.ts";
import { buildFunction, type SsaBuilder } from "../ssa/builder.ts";
import type { Value } from "../ssa/ssa.ts";

type Rows = readonly (Int32Array | Float32Array)[];
type Compute = (b: SsaBuilder, words: readonly Value[]) => readonly Value[];

function shaderFor(gpu: Gpu, rows: Rows, compute: Compute): ShaderCode {
  const [{ length }] = rows;
  const fn = buildFunction("probe", gpuTargetOf(gpu.features), 0, (b) => {
    const [thread] = b.intrinsic({ name: "builtin", builtin: "thread" }, [], ["i32"]);
    const indices = Array.from({ length }, (_, i) => b.fma(thread, length, i));
    const words = indices.flatMap((index) => b.intrinsic({ name: "read", memory: 0 }, [index], ["i32"]));
    for (const [i, result] of compute(b, words).entries())
      b.intrinsic({ name: "write", memory: 0 }, [indices[i], b.bitcast(result, "i32")], []);
    return 0;
  });
  return emitShader({ fn, threads: rows.length, sharedWords: 0, parameters: 0, writable: [true] }, gpu.language);
}

/**
 * Has a thread for each row replace its words with what `compute` makes of them. They come from memory, so the driver
 * cannot fold them. `read` is the GPU's `read` or `readSync`.
 */
export function probe<Reading>(
  gpu: Gpu,
  rows: Rows,
  compute: Compute,
  read: (readbacks: readonly Readback[]) => Reading,
): Reading {
  const bytes = Uint8Array.from(rows.flatMap(({ buffer }) => [...new Uint8Array(buffer)]));
  const resources: Resource[] = [];
  const hold = <T extends Resource>(resource: T): T => {
    resources.push(resource);
    return resource;
  };
  try {
    const pipeline = hold(gpu.compile(shaderFor(gpu, rows, compute)));
    const buffer = hold(gpu.allocate(roundUp(bytes.length, 16)));
    gpu.write(buffer, bytes);
    hold(gpu.record([{ kind: "dispatch", pipeline, buffers: [buffer], parameters: [], groups: [1, 1] }])).submit();
    return read([{ buffer, bytes: bytes.length }]);
  } finally {
    for (const resource of resources.reverse()) resource.free();
  }
}

/** For each word, whether it becomes the float that is expected. None does if the driver refuses the shader. */
async function matches(
  gpu: Gpu,
  words: Rows[number],
  compute: Compute,
  expected: readonly number[],
): Promise<boolean[]> {
  if (!(await gpu.accepts(shaderFor(gpu, [words], compute)))) return expected.map(() => false);
  const [{ buffer }] = await probe(gpu, [words], compute, (wanted) => gpu.read(wanted));
  return expected.map((value, i) => Object.is(new Float32Array(buffer)[i], value));
}

const passes = async (...trial: Parameters<typeof matches>): Promise<boolean> =>
  !(await matches(...trial)).includes(false);

/** More than 16 bits can count. */
const TRIPS = 70_000;

/** Whether the driver ends long loops early and in silence, as lavapipe in Mesa 22 does. */
export async function cutsLoops(gpu: Gpu): Promise<boolean> {
  const count: Compute = (b, [end]) => [
    b.convert(b.for(0, end, 1, [b.word(0)], (_, [trips]) => [b.add(trips, 1)])[0], "f32"),
  ];
  return !(await passes(gpu, Int32Array.of(TRIPS), count, [TRIPS]));
}

/** A test of each optional feature: its words, what it makes of them, and the right results. */
const FEATURE_TESTS = {
  // The float16 values that a driver may get wrong.
  widensHalves: [
    Int32Array.of(0x0001, 0x8000, 0xfc00, 0x7e00),
    (b, halves) => halves.map((bits) => b.operation("widenHalf", "f32", false, [bits])),
    [2 ** -24, -0, -Infinity, NaN],
  ],
  // The bytes are -128, 127, 3, -2 and -128, -128, 5, 7.
  dotsBytes: [
    Int32Array.of(0xfe037f80, 0x07058080),
    (b, words) => [b.convert(b.operation("dotQuads", "i32", false, [...words]), "f32")],
    [129],
  ],
  subgroups: [
    Int32Array.of(3),
    (b, words) => {
      const [sum] = b.intrinsic({ name: "subgroupReduce", fn: "add" }, words, ["i32"]);
      return [b.convert(b.add(sum, b.intrinsic({ name: "builtin", builtin: "subgroup" }, [], ["i32"])[0]), "f32")];
    },
    [3],
  ],
} as const satisfies Record<string, readonly [Int32Array, Compute, readonly number[]]>;

/** Neither API promises these. Comparisons and tests are made on bits, so only a driver's arithmetic is in doubt. */
async function lapsesOf(gpu: Gpu): Promise<string[]> {
  const compute: Compute = (b, words) => {
    const [nan, infinity, large, zero, one] = words.map((word) => b.bitcast(word, "f32"));
    const negativeZero = b.mul(zero, b.unary("neg", one));
    return [
      b.add(nan, one),
      b.mul(infinity, zero),
      b.mul(large, large),
      b.add(infinity, one),
      b.add(negativeZero, negativeZero),
    ];
  };
  const kept = await matches(gpu, Float32Array.of(NaN, Infinity, 1e30, 0, 1), compute, [
    NaN,
    NaN,
    Infinity,
    Infinity,
    -0,
  ]);
  return [...new Set(["NaN", "NaN", "infinities", "infinities", "signed zeros"].filter((_, i) => !kept[i]))];
}

/** A feature that fails its test is turned off. The probes are made at once, since a wait takes Firefox 100 ms. */
export async function openGpuDevice(gpu: Gpu): Promise<Device> {
  const claimed = (Object.keys(FEATURE_TESTS) as (keyof typeof FEATURE_TESTS)[]).filter((name) => gpu.features[name]);
  const [watchesLoops, lapses, ...verdicts] = await Promise.all([
    cutsLoops(gpu),
    lapsesOf(gpu),
    ...claimed.map(async (name) => {
      const [words, compute, expected] = FEATURE_TESTS[name];
      return [name, await passes(gpu, words, compute, expected)];
    }),
  ]);
  gpu.features = { ...gpu.features, ...Object.fromEntries(verdicts) };
  if (lapses.length > 0) gpu.description += `, whose arithmetic loses ${lapses.join(" and ")}`;
  return gpuDevice(gpu, watchesLoops);
}
