/**
 * Whether native code, or a Vulkan driver, may run in this process. On a platform that we have never run, a fault of ours could kill the process or
 * give wrong answers. So the first use there runs a self-test in a child process, and the cache remembers the verdict.
 */

import { spawnSync } from "node:child_process";
import { cpus, release } from "node:os";
import { TensorkilnError } from "../error.ts";
import { loadKoffi, resolveOptional } from "../runtime/optional-node.ts";
import { reasonOf } from "../runtime/slowdown.ts";
import { openCache } from "../variants/cache/cache.ts";
import { disagreementIn } from "./self-test-report.ts";
import { selfTestScript } from "./self-test-script-node.ts";

/** Names the device for the child, which must not start another. */
export const IN_SELF_TEST = "TENSORKILN_IN_SELF_TEST";

/** The test takes about a second. */
const PATIENCE_MS = 30_000;

interface Verdict {
  /** Undefined if it passed. */
  readonly failure: string | undefined;
  /** Whether the child started at all. If not, a later process may have better luck. */
  readonly isFinal: boolean;
}

/** On hardware or under emulation. */
export function hasBeenRun(): boolean {
  if (process.platform !== "linux") return process.platform === "win32" && process.arch === "x64";
  try {
    return Boolean(loadKoffi("native code").load(null).symbol("gnu_get_libc_version"));
  } catch (error) {
    if (error instanceof TensorkilnError) throw error;
    return false;
  }
}

/** Throws a `device` error with the reason, if it may not. */
export function requireTrust(device: "native" | "vulkan" = "native"): void {
  if (process.env[IN_SELF_TEST] || hasBeenRun()) return;
  const slot = openCache()?.slot<Verdict>(
    "verdict",
    device,
    device === "vulkan" && process.env.TENSORKILN_VULKAN_DEVICE,
    process.platform,
    process.arch,
    release(),
    cpus()[0]?.model,
    process.execPath,
    process.version,
    process.env.TENSORKILN_ISA,
  );
  const known = slot?.readSync();
  const { failure, isFinal } = known ?? testInChild(device);
  if (!known && isFinal) slot?.write({ failure, isFinal });
  if (failure !== undefined)
    throw new TensorkilnError(
      "device",
      `${device === "native" ? "native code" : device} must pass a self-test on this platform, and that ${failure}`,
    );
}

function testInChild(device: string): Verdict {
  try {
    // The executable is then the user's application, which must not be started a second time.
    if ("electron" in process.versions || isSingleExecutable()) throw new Error("this is no plain Node");
    return { failure: failureOfChild(device), isFinal: true };
  } catch (error) {
    return { failure: `could not be started: ${reasonOf(error)}`, isFinal: false };
  }
}

const isSingleExecutable = (): boolean =>
  "bun" in process.versions
    ? !/bun(\.exe)?$/.test(process.execPath)
    : !("deno" in process.versions) && process.getBuiltinModule("node:sea").isSea();

function failureOfChild(device: string): string | undefined {
  // The options may preload the user's own code, or open a debugger's port.
  const env = { ...process.env, [IN_SELF_TEST]: device, TENSORKILN_CACHE: "off", NODE_OPTIONS: "" };
  // The script is too long for a command line. The argument stands for the main script, from which koffi is looked for.
  const args = ["-e", 'eval(require("node:fs").readFileSync(0, "utf8"))', resolveOptional("koffi")];
  const { error, signal, status, stdout, stderr } = spawnSync(process.execPath, args, {
    input: selfTestScript(),
    env,
    timeout: PATIENCE_MS,
    killSignal: "SIGKILL",
    encoding: "utf8",
    maxBuffer: 2 ** 26,
    windowsHide: true,
  });
  if (error && Reflect.get(error, "code") === "ETIMEDOUT") return `did not end within ${PATIENCE_MS / 1000} s`;
  if (status === null && signal === null) throw error;
  if (status === 0) return disagreementIn(stdout);
  return `ended with ${signal ?? `status ${status}`}${stderr.trim() && `: ${stderr.trim().split("\n")[0]}`}`;
}
