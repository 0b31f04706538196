/** An AMD GPU that is not there. It compiles, so that its shaders can be read on any machine, and it runs nothing. */

import * as spirv from "../backends/spirv/translate.ts";
import { provideSpirv } from "../compile/shaders.ts";
import { TensorkilnError } from "../error.ts";
import { MINIMAL_FEATURES, type SpirvFeatures } from "../image/target.ts";
import type { Device } from "../runtime/device.ts";
import { gpuDevice } from "../runtime/gpu/device.ts";

const FEATURES: SpirvFeatures = { clock: "amd", signedZeroInfNanPreserve: [32, 64], denormPreserve: [32, 64] };

function refuse(): never {
  throw new TensorkilnError("device", "the preview of an AMD GPU only compiles, and cannot run anything");
}

/** With the limits of Vega 10, and a driver that passes the probe of its cube-map instructions. */
export function amdPreview(): Device {
  provideSpirv(spirv);
  return gpuDevice({
    name: "vulkan",
    description: "a preview of an AMD GPU",
    features: {
      ...MINIMAL_FEATURES,
      threads: 1024,
      sharedWords: 16384,
      // Its driver allows millions.
      bindings: Number.POSITIVE_INFINITY,
      int64: true,
      float64: true,
      subgroups: true,
      cubeFaces: true,
      clockBits: 32,
    },
    maxBufferBytes: 2 ** 31,
    language: { name: "spirv", ...FEATURES },
    submissionWork: Infinity,
    accepts: refuse,
    allocate: refuse,
    compile: refuse,
    write: refuse,
    record: refuse,
    read: refuse,
    readSync: refuse,
    time: refuse,
  });
}
