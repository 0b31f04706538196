/** How much of the machine this process may use. In a container that is less than the machine has. */

import { readFileSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { cpuQuota, memoryQuota, type ReadFile } from "./cgroups.ts";

/** Only Linux has these files, and a sandbox may hide them. */
const read: ReadFile = (path) => {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return undefined;
  }
};

let cores: number | undefined;

/**
 * The cores that the affinity mask allows, or the CPU quota if that is less. A quota is rounded down, because a process
 * that overspends it is stopped altogether, event loop and all, until the next period.
 */
export function coreCount(): number {
  cores ??= Math.max(1, Math.min(availableParallelism(), Math.floor(cpuQuota(read))));
  return cores;
}

/** Linux grants more bytes than this, and kills the process that uses them. Other systems grow their swap, or refuse. */
export function memoryCeiling(): number {
  const swapKilobytes = /^SwapTotal:\s*(\d+) kB/m.exec(read("/proc/meminfo") ?? "")?.[1];
  return swapKilobytes ? Math.min(totalmem(), memoryQuota(read)) + 1024 * Number(swapKilobytes) : Infinity;
}

/** The bytes of address space that `ulimit -v` still leaves. */
export function freeAddresses(): number {
  const limit = /^Max address space +(\d+)/m.exec(read("/proc/self/limits") ?? "")?.[1];
  if (!limit) return Infinity;
  return Number(limit) - 1024 * Number(/^VmSize:\s*(\d+) kB/m.exec(read("/proc/self/status") ?? "")?.[1] ?? 0);
}
