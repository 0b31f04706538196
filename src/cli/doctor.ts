/** `tensorkiln doctor`: a report to paste into an issue. */

import { cpus, release } from "node:os";
import manifest from "../../package.json" with { type: "json" };
import { requestDevices, resolveThreads } from "../devices/devices.ts";
import { disagreementAmong } from "../devices/self-test-report.ts";
import { counted } from "../formats/quantities.ts";
import * as tk from "../index.ts";
import { quantile } from "./measuring.ts";
import { type Report, table } from "./report.ts";
import { selfTest } from "./self-test.ts";

const [SIZE, RUNS] = [384, 9];

interface Examination {
  readonly name: string;
  readonly detail: string;
  /** Null for a device that cannot be had. */
  readonly selfTest: string | null;
  readonly gflops: number | null;
}

/** Of a product with constant weights, as the median of some runs. */
async function gflopsOf(device: string): Promise<number> {
  const x = tk.tensor(
    Float32Array.from({ length: SIZE * SIZE }, (_, i) => Math.sin(i)),
    { shape: [SIZE, SIZE], device },
  );
  const program = tk.trace(({ rows }) => ({ y: rows.matmul(x) }), { rows: { shape: [SIZE, SIZE] } }, { device });
  const times: number[] = [];
  for (let run = 0; run < RUNS; run++) {
    const start = performance.now();
    await (await program.run({ rows: x })).y.data();
    times.push(performance.now() - start);
  }
  program.dispose();
  return (2 * SIZE ** 3) / quantile(times, 0.5) / 1e6;
}

async function examine({ name, available, detail }: tk.DeviceStatus, threads: number): Promise<Examination> {
  if (!available) return { name, detail, selfTest: null, gflops: null };
  try {
    const failure = disagreementAmong(await selfTest(name, Math.max(threads, 2)));
    return { name, detail, selfTest: failure ?? "passed", gflops: await gflopsOf(name) };
  } catch (error) {
    return { name, detail, selfTest: `failed: ${(error as Error).message}`, gflops: null };
  }
}

export async function doctor(names: readonly string[]): Promise<Report> {
  const threads = resolveThreads(undefined);
  const devices: Examination[] = [];
  for (const status of await requestDevices(...names))
    if (status.name !== "reference") devices.push(await examine(status, threads));
  const engine = ["electron", "bun", "deno", "node"].find((name) => name in process.versions) as string;
  const machine = {
    tensorkiln: manifest.version,
    runtime: `${engine} ${process.versions[engine]}`,
    system: `${process.platform} ${release()} on ${process.arch}`,
    processor: `${cpus()[0]?.model.trim() ?? "unknown"}, ${counted(threads, "thread")}`,
  };
  const rows = devices.map(({ name, selfTest: verdict, gflops, detail }) => [
    name,
    verdict ?? "unavailable",
    gflops?.toFixed(1) ?? "",
    detail,
  ]);
  return {
    json: () => ({ ...machine, devices }),
    text: () => `${table(Object.entries(machine))}\n\n${table([["device", "self-test", "GFLOP/s", ""], ...rows], [2])}`,
  };
}
