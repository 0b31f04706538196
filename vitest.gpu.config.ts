import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

/** The suites of `npm test` that take their devices from test/devices.ts. */
const SHARED = [
  "test/runtime/{attention,device,primitives,regressions,sums,fuzz/fuzz}.test.ts",
  "test/tensor/{call,control,cube,custom,indexing,jit,optimizers,random,tensor}.test.ts",
  "test/onnx/{control,edge-cases,layers/layers,gradients,operators,precision}.test.ts",
  "test/{program/program,program/random,ort/session,variants/tuner}.test.ts",
];

const BLOCKING = fileURLToPath(new URL("test/runtime/webgpu/blocking.ts", import.meta.url));

export default defineConfig({
  test: {
    isolate: false,
    testTimeout: 300_000,
    // These shaders run once, so lavapipe would spend more on optimising them than it could save.
    env: { GALLIVM_PERF: "nopt", TENSORKILN_CACHE: "off" },
    projects: [
      { extends: true, test: { name: "drivers", include: ["test/**/*.gpu.test.ts"] } },
      { extends: true, test: { name: "vulkan", include: SHARED, env: { TEST_GPU: "vulkan" } } },
      {
        extends: true,
        test: { name: "webgpu", include: SHARED, env: { TEST_GPU: "webgpu" }, alias: { "./webgpu.ts": BLOCKING } },
      },
    ],
  },
});
