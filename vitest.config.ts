import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["**/*.gpu.test.ts"],
    // Test files share a process, so the compiler is imported and warmed once for each core.
    isolate: false,
    // Tests leave nothing in the cache of whoever runs them. Those of the cache name a folder of their own.
    env: { TENSORKILN_CACHE: "off" },
    testTimeout: 60_000,
  },
});
