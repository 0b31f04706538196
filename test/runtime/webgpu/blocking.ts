/**
 * The WebGPU driver behind a worker, so that this thread can wait for it. The suites that every device shares read their
 * results synchronously, and with this they run on WGSL unchanged.
 */

import { once } from "node:events";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { TensorkilnError } from "../../../src/error.ts";
import type { Gpu } from "../../../src/runtime/gpu/gpu.ts";

const SERVER = JSON.stringify(new URL("blocking-server.ts", import.meta.url).href);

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

  // A resource crosses as its number.
  let resources = 0;
  const numbered = (holder) =>
    Object.fromEntries(
      Object.entries<{ id? }>(holder).map(([key, value]) => [
        key,
        key === "buffers" ? value.map(({ id }) => ({ id })) : value.id ? { id: value.id } : value,
      ]),
    );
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
    const { value, error } = receiveMessageOnPort(port).message;
    if (error) throw error.code ? new TensorkilnError(error.code, error.message) : new Error(error.stack);
    return value;
  };
  return {
    ...facts,
    allocate: (bytes) => ({ bytes, ...make("allocate", bytes) }),
    compile: (shader) => make("compile", shader),
    list: (shader) => ask("list", shader),
    write: (buffer, bytes) => tell("write", { id: buffer.id }, new Uint8Array(bytes)),
    record: (commands) => make("record", commands.map(numbered)),
    readSync: (readbacks) => ask("read", readbacks.map(numbered)),
    read: async (readbacks) => ask("read", readbacks.map(numbered)),
    time: async (commands) => ask("time", commands.map(numbered)),
  };
}
