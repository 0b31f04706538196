/** Nothing of SPIR-V loads unless it is used, and it brings nothing of the compiler with it. */

import { expect, test } from "vitest";
import { bundle, ENTRIES } from "../../../scripts/bundle.ts";
import { scratch } from "../../scratch.ts";

test("only tensorkiln/spirv loads the SPIR-V code on import, and that loads little else", async () => {
  const { outputs } = await bundle(ENTRIES, scratch()());
  const sourcesOf = (entry) => {
    const loaded = new Set([Object.keys(outputs).find((file) => outputs[file].entryPoint === entry)]);
    for (const file of loaded)
      for (const { path, kind } of outputs[file]?.imports ?? []) if (kind !== "dynamic-import") loaded.add(path);
    return [...loaded].flatMap((file) => (file in outputs ? Object.keys(outputs[file].inputs) : file));
  };

  const { spirv, ...others } = ENTRIES;
  for (const entry of Object.values(others)) {
    expect(sourcesOf(entry)).toContain("src/error.ts");
    expect(sourcesOf(entry).filter((source) => /spirv/.test(source))).toEqual([]);
  }
  expect(sourcesOf(spirv)).toContain("src/backends/spirv/tables.ts");
  expect(sourcesOf(spirv).filter((source) => !/spirv|float16/.test(source))).toEqual(["src/error.ts"]);
});
