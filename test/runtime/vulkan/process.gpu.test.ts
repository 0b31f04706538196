/** Processes and workers that use the driver end cleanly, and the validation layer does stop one that is at fault. */

import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { scratch } from "../../scratch.ts";

const CHILD = fileURLToPath(new URL("child.ts", import.meta.url));

const run = (way: string, env: object = {}) =>
  spawnSync(process.execPath, ["--import", "tsx", CHILD, way], {
    encoding: "utf8",
    env: { ...process.env, ...env },
    timeout: 50_000,
  });

test.each([
  ["finishes", "100\n"],
  ["exitsEarly", ""],
  ["workers", "100\n100\n"],
])("a process that %s ends by itself", (way, stdout) => {
  expect(run(way)).toMatchObject({ status: 0, stdout });
});

test("a terminated worker's memory is given back", () => {
  expect(run("terminatesHolder")).toMatchObject({ status: 0, stdout: "true\n" });
});

test("a machine with no driver is told so", () => {
  const { stderr } = run("finishes", { VK_ICD_FILENAMES: scratch()("none.json") });
  expect(stderr).toContain("TensorkilnError: there is no Vulkan driver");
});

test.each([
  ["lacksBarrier", /SYNC-HAZARD.*\nvkCmdDispatch/],
  ["lacksBarrierBetweenSubmissions", /SYNC-HAZARD.*\nvkQueueSubmit/],
  ["loadsBadModule", /spirv-val produced an error/],
])("the layer ends a process that %s", (way, message) => {
  expect(run(way)).toMatchObject({ signal: "SIGTRAP", stdout: expect.stringMatching(message) });
});
