/**
 * Runs a command on one Vulkan driver, which `webgpu` uses too, under the validation layers.
 *
 *     npm run validated -- lavapipe|swiftshader|system COMMAND...
 *
 * The layers end a process at their first message, where they would otherwise only print it. They validate each SPIR-V
 * module as it is loaded. On lavapipe, which can save the modules, `spirv-val` reads them all afterwards as well.
 */

import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";

const MESA = join(homedir(), ".cache/tensorkiln/mesa");

const DRIVERS: Readonly<Record<string, { manifest: string; install: string } | undefined>> = {
  // Dawn finds no adapter on Debian's lavapipe, which is older.
  lavapipe: {
    manifest: join(MESA, "share/vulkan/icd.d/lvp_icd.x86_64.json"),
    install: `micromamba create -p ${MESA} -c conda-forge mesa-lavapipe=26.2`,
  },
  swiftshader: { manifest: "/usr/lib/chromium/vk_swiftshader_icd.json", install: "apt-get install chromium" },
  system: undefined,
};

const LAYER = "VK_LAYER_KHRONOS_validation";
const SETTINGS = {
  debug_action: "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK",
  report_flags: "error,warn,perf",
  enables:
    "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT,VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT",
  disables: "VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT",
};

function fail(message: string): never {
  console.error(message);
  process.exit(2);
}

const [name, command, ...parameters] = process.argv.slice(2);
if (!Object.hasOwn(DRIVERS, name) || command === undefined) {
  fail(`Usage: npm run validated -- ${Object.keys(DRIVERS).join("|")} COMMAND...`);
}
const driver = DRIVERS[name];
if (driver && !existsSync(driver.manifest)) fail(`There is no ${driver.manifest}. To get it: ${driver.install}`);
// The loader passes over a layer that it cannot find in silence.
if (
  !spawnSync("vulkaninfo", ["--summary"], { encoding: "utf8", env: { ...process.env, ...icd() } }).stdout?.includes(
    LAYER,
  )
) {
  fail("The validation layers are not installed. To get them: apt-get install vulkan-validationlayers vulkan-tools");
}

function icd(): NodeJS.ProcessEnv {
  return driver ? { VK_ICD_FILENAMES: driver.manifest } : {};
}

const folder = mkdtempSync(join(tmpdir(), "tensorkiln-validated-"));
process.once("exit", () => rmSync(folder, { recursive: true }));
const [settings, modules] = [join(folder, "vk_layer_settings.txt"), join(folder, "modules")];
const lines = Object.entries(SETTINGS).map(([key, value]) => `khronos_validation.${key} = ${value}\n`);
writeFileSync(settings, lines.join(""));
mkdirSync(modules);

const { status, signal, error } = spawnSync(command, parameters, {
  stdio: "inherit",
  env: {
    ...process.env,
    ...icd(),
    VK_INSTANCE_LAYERS: LAYER,
    VK_LAYER_SETTINGS_PATH: settings,
    MESA_SPIRV_DUMP_PATH: modules,
    // New memory is filled with a pattern, so that nothing can rely on zeros.
    LVP_POISON_MEMORY: "true",
  },
});
if (status !== 0) fail(`${command} failed: ${error?.message ?? signal ?? `status ${status}`}`);

const saved = readdirSync(modules);
for (const module of saved) {
  const { status, stderr, error } = spawnSync("spirv-val", ["--target-env", "vulkan1.1", join(modules, module)]);
  if (status !== 0) fail(`spirv-val refused a module: ${error?.message ?? stderr}`);
}
console.log(
  `The validation layers were silent on ${name}${saved.length ? `, and spirv-val passed ${saved.length} modules` : ""}.`,
);
