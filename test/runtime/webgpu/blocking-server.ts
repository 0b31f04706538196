/** The worker's half of `blocking.ts`. */

import { parentPort, workerData } from "node:worker_threads";
import { openWebGpu } from "../../../src/devices/webgpu.ts";

const { port, answers } = workerData;
const gpu = await openWebGpu();
const resources = new Map();

/** Puts resources in the place of their numbers. */
function resolved(value) {
  if (Array.isArray(value)) return value.map(resolved);
  if (typeof value !== "object" || ArrayBuffer.isView(value)) return value;
  if ("id" in value) return resources.get(value.id);
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, resolved(member)]));
}

/** Of a call that expects no answer. The next answer carries it. */
let failure: Error | undefined;

port.on("message", async ({ method, given, id, asked }) => {
  let value: unknown;
  try {
    const parameters = resolved(given);
    value = ["submit", "free"].includes(method) ? parameters[0]?.[method]() : gpu[method](...parameters);
    if (id) resources.set(id, value);
    if (method === "free") resources.delete(given[0].id);
    if (asked) value = await value;
  } catch (error) {
    failure ??= error;
  }
  if (!asked) return;
  port.postMessage(
    failure ? { error: { code: failure.code, message: failure.message, stack: failure.stack } } : { value },
  );
  failure = undefined;
  Atomics.add(answers, 0, 1);
  Atomics.notify(answers, 0);
});

const { name, description, features, language, maxBufferBytes, submissionWork } = gpu;
parentPort.postMessage({ name, description, features, language, maxBufferBytes, submissionWork });
