/** Starts Redis and the workers. They end with this process, and their failure is its failure. */

import { type ChildProcess, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { dirname } from "node:path";
import type { WorkerSettings } from "./jobs.ts";

const children: ChildProcess[] = [];
// None of them holds anything that must be saved.
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
});

/** How the child ended, once it has. */
async function endOf(child: ChildProcess): Promise<string> {
  children.push(child);
  const [status, signal] = await once(child, "close");
  return signal ?? `status ${status}`;
}

/**
 * Resolves once a new Redis is listening. It has no TCP port and saves nothing, so it meets no other Redis on the machine.
 */
export function startRedis(socket: string, fail: (error: Error) => void): Promise<void> {
  const settings = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", dirname(socket)];
  const redis = spawn("redis-server", settings, { stdio: ["ignore", "pipe", "inherit"] });
  let log = "";
  endOf(redis).then(
    (end) => fail(new Error(`Redis stopped (${end}). Its log:\n${log}`)),
    ({ code, message }: NodeJS.ErrnoException) => {
      const advice = "redis-server is not on the PATH. On Debian or Ubuntu: apt install redis-server";
      fail(new Error(code === "ENOENT" ? advice : message));
    },
  );
  return new Promise((resolve) =>
    redis.stdout.on("data", (text) => {
      log += text;
      if (/ready to accept connections/i.test(log)) resolve();
    }),
  );
}

/** The work goes on while any of them lives. */
export function startWorkers(count: number, settings: WorkerSettings, fail: (error: Error) => void): void {
  const ends = Array.from({ length: count }, async () => {
    const worker = fork(new URL("worker.ts", import.meta.url), [JSON.stringify(settings)]);
    console.error(`Worker ${worker.pid} stopped (${await endOf(worker)}).`);
  });
  Promise.all(ends).then(() => fail(new Error("No worker is left.")), fail);
}
