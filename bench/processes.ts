/** A fresh build of the package, and processes that measure it and its peers with plain Node. */

import { fork } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { bundle, ENTRIES } from "../scripts/bundle.ts";
import type { Measurement } from "./measure.ts";
import type { Job } from "./timing.ts";

export type Runtime = "tensorkiln" | "onnxruntime-node" | "onnxruntime-web";

/** Under node_modules, so that the build finds its dependencies. */
const CACHE = resolve("node_modules/.cache");

/** Far longer than any workload takes. A run that hangs is then reported as failed. */
const TIMEOUT_MS = 180_000;

export class Processes {
  /** It holds the build. */
  readonly folder: string;

  private constructor(folder: string) {
    this.folder = folder;
  }

  static async open(): Promise<Processes> {
    await mkdir(CACHE, { recursive: true });
    const folder = await mkdtemp(join(CACHE, "tensorkiln-bench-"));
    await writeFile(join(folder, "package.json"), JSON.stringify({ type: "module" }));
    await bundle(ENTRIES, folder);
    await bundle({ measure: "bench/measure.ts" }, folder);
    return new Processes(folder);
  }

  async store(name: string, model: Uint8Array): Promise<string> {
    const path = join(this.folder, `${name}.onnx`);
    await writeFile(path, model);
    return path;
  }

  /** Settles only when the process has ended, so that no idle thread of it spins during the next measurement. */
  measure(runtime: Runtime, job: Omit<Job, "runtime">): Promise<Measurement> {
    const url =
      runtime === "tensorkiln" ? pathToFileURL(join(this.folder, "ort.js")).href : import.meta.resolve(runtime);
    const child = fork(join(this.folder, "measure.js"), {
      execArgv: [],
      // Each process starts with an empty cache, as a new user's does.
      env: { ...process.env, TENSORKILN_CACHE: mkdtempSync(join(this.folder, "cache-")) },
      serialization: "advanced",
      stdio: ["ignore", process.stderr, process.stderr, "ipc"],
      timeout: TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    return new Promise((fulfil, reject) => {
      let answer: Measurement | { error: string } | undefined;
      child.on("message", (message: Measurement) => {
        answer = message;
      });
      child.on("error", reject).on("close", (status, signal) => {
        if (answer !== undefined && !("error" in answer)) fulfil(answer);
        else reject(new Error(answer?.error ?? `the process ended with ${signal ?? `status ${status}`}`));
      });
      child.send({ ...job, runtime: url });
    });
  }

  close(): Promise<void> {
    return rm(this.folder, { recursive: true, force: true });
  }
}
