import { expect, test } from "vitest";
import * as tk from "../../../src/index.ts";
import { assemble, HAS_TOOLS, validate } from "../../backends/spirv/tools.ts";
import { workspace } from "../../cli/workspace.ts";

const withCubeMap = () =>
  workspace({
    "cube.tkp": tk
      .trace(({ d }) => ({ face: tk.cubeFaceIndex(d), place: tk.cubeFaceCoord(d) }), {
        d: { dtype: "float32", shape: ["n", 3] },
      })
      .encode(),
  });

test.skipIf(!HAS_TOOLS)("explain --amd prints valid modules that use the cube-map instructions", async () => {
  const text = await withCubeMap().text("explain @cube.tkp --shape d=100x3 --amd");
  expect(text).toMatch(/OpExtInst %f32 %\d+ CubeFaceIndexAMD/);
  expect(text).toMatch(/OpExtInst %f32x2 %\d+ CubeFaceCoordAMD/);
  for (const module of text.split(/^(?=; SPIR-V$)/m)) validate(assemble(module, "--target-env", "vulkan1.1"));
});

test("it takes a stage, but no device, and nothing that would run", async () => {
  const { text, cli } = withCubeMap();
  expect(await text("explain @cube.tkp --amd --stage ssa")).toContain("cubeFace");
  for (const other of ["--device wasm", "--html @page.html"])
    expect((await cli(`explain @cube.tkp --amd ${other}`)).err).toContain("cannot be used with");
});
