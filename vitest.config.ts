import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["**/*.gpu.test.ts"],
    // Test files share a process, so the compiler is imported and warmed once for each core.
    isolate: false,
    testTimeout: 60_000,
  },
});
