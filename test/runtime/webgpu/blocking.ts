/**
 * The WebGPU driver behind a worker, so that this thread can wait for it. The suites that every device shares read their
 * results synchronously, and with this they run on WGSL unchanged.
 */

import { once } from "node:events";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { TensorkilnError } from "../../../src/error.ts";
import type { Gpu } from "../../../src/runtime/gpu/gpu.ts";

const SERVER = JSON.stringify(new URL("blocking-server.ts", import.meta.url).href);

/** A resource crosses as its number. */
function numbered(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(numbered);
  if (typeof value !== "object" || value === null) return value;
  if ("id" in value) return { id: value.id };
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, numbered(member)]));
}

export async function openWebGpu(): Promise<Gpu> {
  const { port1: port, port2 } = new MessageChannel();
  const answers = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(`import("tsx/esm/api").then(({ tsImport }) => tsImport(${SERVER}, ${SERVER}))`, {
    eval: true,
    workerData: { port: port2, answers },
    transferList: [port2],
  });
  const [facts] = await once(worker, "message");
  worker.unref();

  let resources = 0;
  const tell = (method: string, ...given: unknown[]) => port.postMessage({ method, given });
  const make = (method: string, ...given: unknown[]) => {
    const id = ++resources;
    port.postMessage({ method, given, id });
    return { id, free: () => tell("free", { id }), submit: () => tell("submit", { id }) };
  };
  const ask = (method: string, ...given: unknown[]) => {
    const before = Atomics.load(answers, 0);
    port.postMessage({ method, given, asked: true });
    Atomics.wait(answers, 0, before);
    const { value, error } = receiveMessageOnPort(port)?.message ?? {};
    if (error) throw error.code ? new TensorkilnError(error.code, error.message) : new Error(error.stack);
    return value;
  };
  return {
    ...facts,
    allocate: (bytes) => ({ bytes, ...make("allocate", bytes) }),
    accepts: async (shader) => ask("accepts", shader),
    compile: (shader) => make("compile", shader),
    write: (buffer, bytes) => tell("write", numbered(buffer), new Uint8Array(bytes)),
    record: (commands) => make("record", numbered(commands)),
    readSync: (readbacks) => ask("read", numbered(readbacks)),
    read: async (readbacks) => ask("read", numbered(readbacks)),
    time: async (commands) => ask("time", numbered(commands)),
  };
}
