/**
 * `npm run check:radv`: AMD's open driver compiles products and attention to its matrix instructions, with no spills. It needs no GPU,
 * since the driver can pose as a chip. Debian 12's is too old for those instructions, so this unpacks the one from its backports.
 */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { scratch, shell } from "../project.ts";

const DRIVER = join(homedir(), ".cache/tensorkiln/radv");
const LIBRARIES = join(DRIVER, "usr/lib/x86_64-linux-gnu");

if (!existsSync(join(LIBRARIES, "libvulkan_radeon.so"))) {
  const [sources, lists] = [join(scratch, "backports.list"), join(scratch, "lists")];
  mkdirSync(join(lists, "partial"), { recursive: true });
  mkdirSync(DRIVER, { recursive: true });
  writeFileSync(sources, "deb http://deb.debian.org/debian bookworm-backports main\n");
  const settings = [`Dir::Etc::SourceList=${sources}`, "Dir::Etc::SourceParts=-", `Dir::State::Lists=${lists}`].map(
    (each) => `-o${each}`,
  );
  shell(scratch, "apt-get", ...settings, "update");
  const packages = ["mesa-vulkan-drivers", "libdrm2", "libdrm-amdgpu1"].map((name) => `${name}/bookworm-backports`);
  shell(scratch, "apt-get", ...settings, "download", ...packages);
  for (const file of readdirSync(scratch)) if (file.endsWith(".deb")) shell(scratch, "dpkg", "-x", file, DRIVER);
}

const env = {
  ...process.env,
  VK_ICD_FILENAMES: join(DRIVER, "usr/share/vulkan/icd.d/radeon_icd.json"),
  LD_LIBRARY_PATH: LIBRARIES,
  RADV_FORCE_FAMILY: "navi31",
  RADV_DEBUG: "shaders,shaderstats,nocache",
};
const { status, stderr } = spawnSync(process.execPath, ["--import", "tsx", "checks/gpu/radv-pipelines.ts"], {
  env,
  encoding: "utf8",
  maxBuffer: Infinity,
});
assert.equal(status, 0, stderr.slice(-2000));

const sections = stderr.split(/^kernel: /m).slice(1);
assert(sections.length > 0);
for (const section of sections) {
  const [name, instruction] = section.slice(0, section.indexOf("\n")).split("; ");
  const [registers, shared, ...spills] = ["VGPRs", "LDS size", "Spilled SGPRs", "Spilled VGPRs", "Scratch size"].map(
    (figure) => Number(new RegExp(`^${figure}: (\\d+)`, "m").exec(section)?.[1]),
  );
  assert.deepEqual(spills, [0, 0, 0], `${name} spills`);
  assert(section.split(instruction).length > 2, `${name} has no ${instruction}`);
  console.log(`ok   ${name}: ${instruction}, ${registers} vector registers, ${shared} bytes of shared memory`);
}
