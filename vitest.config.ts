import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // Tests leave nothing in the cache of whoever runs them. Those of the cache name a folder of their own.
    env: { TENSORKILN_CACHE: "off" },
    testTimeout: 60_000,
    projects: [
      // Test files share a process, so the compiler is imported and warmed once for each core.
      {
        extends: true,
        test: {
          name: "shared",
          include: ["test/**/*.test.ts"],
          exclude: ["**/*.{gpu,isolated}.test.ts"],
          isolate: false,
        },
      },
      // These replace modules, which the others must not meet.
      { extends: true, test: { name: "isolated", include: ["test/**/*.isolated.test.ts"] } },
    ],
  },
});
