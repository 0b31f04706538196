/** Whether a driver ends long loops early and in silence, as lavapipe in Mesa 22 does. */

import { buildFunction } from "../../ssa/builder.ts";
import { MINIMAL_GPU } from "../../ssa/shader.ts";
import type { Gpu } from "./gpu.ts";

/** More than 16 bits can count. */
const TRIPS = 70_000;

export async function cutsLoops(gpu: Gpu): Promise<boolean> {
  const fn = buildFunction("count", MINIMAL_GPU, 0, (b) => {
    const end = b.invariantIntrinsic({ name: "parameter", position: 0 }, "i32");
    const [trips] = b.for(0, end, 1, [b.word(0)], (_, [count]) => [b.add(count, 1)]);
    b.intrinsic({ name: "write", memory: 0 }, [0, trips], []);
    return 0;
  });
  const pipeline = gpu.compile({ fn, threads: 1, sharedWords: 0, parameters: 1, writable: [true] });
  const buffer = gpu.allocate(16);
  const recording = gpu.record([
    { kind: "dispatch", pipeline, buffers: [buffer], parameters: [TRIPS], groups: [1, 1] },
  ]);
  recording.submit();
  const reading = gpu.read([{ buffer, bytes: 4 }]);
  for (const resource of [recording, pipeline, buffer]) resource.free();
  const [{ buffer: bytes, byteOffset }] = await reading;
  return new DataView(bytes).getInt32(byteOffset, true) < TRIPS;
}
