import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.gpu.test.ts"],
    isolate: false,
    testTimeout: 300_000,
  },
});
