/** SPIRV-Tools and glslang, as independent readers and writers of modules. */

import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { scratch } from "../../scratch.ts";

export const HAS_TOOLS = ["spirv-as", "glslangValidator"].every((tool) => !spawnSync(tool, ["--help"]).error);
if (!HAS_TOOLS) {
  if (process.env.CI === "true") throw new Error("the SPIR-V tests need SPIRV-Tools and glslang");
  console.warn("SKIPPING most SPIR-V tests: they need SPIRV-Tools and glslang");
}

/** Runs a tool from one file to another. */
function convert(tool: string, options: readonly string[], input: string | Uint8Array, name = "in"): Uint8Array {
  const path = scratch({ [name]: input });
  const { status, stdout, stderr } = spawnSync(tool, [...options, name, "-o", "out"], { cwd: path() });
  if (status !== 0) throw new Error(`${tool}: ${stdout}${stderr}`);
  return new Uint8Array(readFileSync(path("out")));
}

export const assemble = (text: string, ...options: string[]): Uint8Array => convert("spirv-as", options, text);

/** The name's extension gives the stage. */
export const compileGlsl = (name: string, source: string | Uint8Array, ...options: string[]): Uint8Array =>
  convert("glslangValidator", ["-V", ...options], source, name);

/** With the AMD instructions rewritten into others, by people who are not us. */
export const withoutAmd = (binary: Uint8Array): Uint8Array =>
  convert("spirv-opt", ["--target-env=vulkan1.1", "--amd-ext-to-khr"], binary);

/** Throws, with the validator's words, unless Vulkan 1.1 takes the module. */
export function validate(binary: Uint8Array): void {
  execFileSync("spirv-val", ["--target-env", "vulkan1.1", "-"], { input: binary, stdio: "pipe" });
}
