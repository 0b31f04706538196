/**
 * Runs a command on one Vulkan driver, which `webgpu` uses too, under the validation layer.
 *
 *     npm run validated -- lavapipe|swiftshader|system COMMAND...
 *
 * The layer ends a process at its first message, where it would otherwise only print it. It checks synchronisation too,
 * and runs `spirv-val` on every module.
 */

import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";

/** From conda-forge, since Debian's lavapipe and layer are both too old for Dawn. */
const TOOLS = join(homedir(), ".cache/tensorkiln/mesa");
const PACKAGES = ["mesa-lavapipe=26.2", "vulkan-validation-layers=1.4.341", "libvulkan-headers"];
const LAYER = join(TOOLS, "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json");

const DRIVERS: Readonly<Record<string, string | undefined>> = {
  lavapipe: join(TOOLS, "share/vulkan/icd.d/lvp_icd.x86_64.json"),
  swiftshader: "/usr/lib/chromium/vk_swiftshader_icd.json",
  system: undefined,
};

const SETTINGS = {
  debug_action: "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK",
  report_flags: "error,warn,perf",
  validate_sync: true,
  syncval_submit_time_validation: true,
  syncval_shader_accesses_heuristic: true,
  check_shaders_caching: false,
};

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

/** Writes what the loader and the layer will read, and gives the variables that point them to it. */
function environment(folder: string, driver: string | undefined): NodeJS.ProcessEnv {
  const manifest = JSON.parse(readFileSync(LAYER, "utf8"));
  manifest.layer.library_path = join(TOOLS, "lib", manifest.layer.library_path);
  writeFileSync(join(folder, "layer.json"), JSON.stringify(manifest));
  const lines = Object.entries(SETTINGS).map(([key, value]) => `khronos_validation.${key} = ${value}\n`);
  writeFileSync(join(folder, "vk_layer_settings.txt"), lines.join(""));
  return {
    ...(driver && { VK_ICD_FILENAMES: driver }),
    VK_INSTANCE_LAYERS: manifest.layer.name,
    VK_LAYER_PATH: folder,
    VK_LAYER_SETTINGS_PATH: folder,
    // The layer needs a newer one than Node would load, and the loader passes in silence over a layer that fails.
    LD_PRELOAD: join(TOOLS, "lib/libstdc++.so.6"),
    // New memory is filled with a pattern, so that nothing can rely on zeros.
    LVP_POISON_MEMORY: "true",
  };
}

const [name, command, ...parameters] = process.argv.slice(2);
if (!Object.hasOwn(DRIVERS, name) || command === undefined) {
  fail(`Usage: npm run validated -- ${Object.keys(DRIVERS).join("|")} COMMAND...`);
}
if (!existsSync(LAYER)) fail(`First run: micromamba create -p ${TOOLS} -c conda-forge ${PACKAGES.join(" ")}`);
const driver = DRIVERS[name];
if (driver && !existsSync(driver)) fail(`There is no ${driver}`);

const folder = mkdtempSync(join(tmpdir(), "tensorkiln-validated-"));
process.once("exit", () => rmSync(folder, { recursive: true }));

const env = { ...process.env, ...environment(folder, driver) };
const { status, signal, error } = spawnSync(command, parameters, { stdio: "inherit", env });
if (status !== 0) fail(`${command} failed: ${error?.message ?? signal ?? `status ${status}`}`);
console.log(`The validation layer was silent on ${name}.`);
