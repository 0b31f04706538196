/** A process that is made to see a small container on a large host, before it loads tensorkiln. */

import assert from "node:assert/strict";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { holdings } from "./holdings.ts";

const FILES: Readonly<Record<string, string>> = {
  "/proc/self/cgroup": "0::/pod/app\n",
  "/proc/self/mountinfo": "29 23 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
  "/proc/meminfo": "SwapTotal:             0 kB\n",
  "/sys/fs/cgroup/pod/cpu.max": "350000 100000\n",
  "/sys/fs/cgroup/pod/app/cpu.max": "max 100000\n",
  "/sys/fs/cgroup/pod/app/memory.max": `${2 ** 28}\n`,
};

export async function withinQuotas(device: string): Promise<string> {
  const { readFileSync } = fs;
  Object.assign(fs, { readFileSync: (path: string, encoding: "utf8") => FILES[path] ?? readFileSync(path, encoding) });
  Object.assign(os, { availableParallelism: () => 64 });
  syncBuiltinESMExports();
  const [tk, { ask, NETWORK }] = [await import("tensorkiln"), await import("./programs.ts")];

  // This starts Node's own pool of threads.
  await fs.promises.stat(".");
  const before = holdings().threads;
  await ask(await tk.load(NETWORK, { device }), 1000);
  assert.equal(holdings().threads - before, 2, "helpers");

  const square = tk.trace(({ x }) => ({ y: x.outer(x) }), { x: { shape: ["n"] } }, { device });
  await assert.rejects(square.run({ x: tk.ones(10_000) }), { code: "limit", message: /at most 268435456/ });
  return "a quota of 3.5 CPUs on 64 cores gives three threads, and a run larger than the container is refused";
}
