/** Small shaders that tell, as a GPU is opened, what its driver gets wrong. */

import { emitShader, gpuTargetOf } from "../compile/shaders.ts";
import { roundUp } from "../runtime/alignment.ts";
import type { Device } from "../runtime/device.ts";
import { gpuDevice } from "../runtime/gpu/device.ts";
import type { Gpu, Readback, Resource } from "../runtime/gpu/gpu.ts";
import { buildFunction, type SsaBuilder } from "../ssa/builder.ts";
import type { Value } from "../ssa/ssa.ts";

/**
 * Has a thread for each row replace its words with what `compute` makes of them. They come from memory, so the driver
 * cannot fold them. `read` is the GPU's `read` or `readSync`.
 */
export function probe<Reading>(
  gpu: Gpu,
  rows: readonly (Int32Array | Float32Array)[],
  compute: (b: SsaBuilder, words: readonly Value[]) => readonly Value[],
  read: (readbacks: readonly Readback[]) => Reading,
): Reading {
  const [{ length }] = rows;
  const fn = buildFunction("probe", gpuTargetOf(gpu.features), 0, (b) => {
    const [thread] = b.intrinsic({ name: "builtin", builtin: "thread" }, [], ["i32"]);
    const indices = Array.from({ length }, (_, i) => b.fma(thread, length, i));
    const words = indices.flatMap((index) => b.intrinsic({ name: "read", memory: 0 }, [index], ["i32"]));
    for (const [i, result] of compute(b, words).entries())
      b.intrinsic({ name: "write", memory: 0 }, [indices[i], b.bitcast(result, "i32")], []);
    return 0;
  });
  const bytes = Uint8Array.from(rows.flatMap(({ buffer }) => [...new Uint8Array(buffer)]));
  const resources: Resource[] = [];
  const hold = <T extends Resource>(resource: T): T => {
    resources.push(resource);
    return resource;
  };
  try {
    const shader = { fn, threads: rows.length, sharedWords: 0, parameters: 0, writable: [true] };
    const pipeline = hold(gpu.compile(emitShader(shader, gpu.language)));
    const buffer = hold(gpu.allocate(roundUp(bytes.length, 16)));
    gpu.write(buffer, bytes);
    hold(gpu.record([{ kind: "dispatch", pipeline, buffers: [buffer], parameters: [], groups: [1, 1] }])).submit();
    return read([{ buffer, bytes: bytes.length }]);
  } finally {
    for (const resource of resources.reverse()) resource.free();
  }
}

/** More than 16 bits can count. */
const TRIPS = 70_000;

/** Whether the driver ends long loops early and in silence, as lavapipe in Mesa 22 does. */
export async function cutsLoops(gpu: Gpu): Promise<boolean> {
  const count = (b: SsaBuilder, [end]: readonly Value[]): readonly Value[] =>
    b.for(0, end, 1, [b.word(0)], (_, [trips]) => [b.add(trips, 1)]);
  const [{ buffer }] = await probe(gpu, [Int32Array.of(TRIPS)], count, (wanted) => gpu.read(wanted));
  return new Int32Array(buffer)[0] < TRIPS;
}

export const openGpuDevice = async (gpu: Gpu): Promise<Device> => gpuDevice(gpu, await cutsLoops(gpu));
