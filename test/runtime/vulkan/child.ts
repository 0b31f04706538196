/** Uses the driver in a process of its own, in the way that the argument names. */

import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { openVulkan } from "../../../src/devices/vulkan-node.ts";
import { loadVulkan } from "../../../src/runtime/vulkan/loader-node.ts";
import { pipelineOf } from "../gpu/shaders.ts";
import { ADD, add, BARRIER, BYTES, filledBuffer, ramp } from "./shaders.ts";

/** Adds 2 to a ramp, many times, and frees nothing. */
function start({ barrier = true, closing = true, vk = loadVulkan() } = {}) {
  const gpu = openVulkan({ ...vk, ...(closing ? {} : { vkCmdPipelineBarrier: () => 0 }) });
  const [pipeline, a, b] = [pipelineOf(gpu, ADD), filledBuffer(gpu, ramp(0)), gpu.allocate(BYTES)];
  const between = barrier ? [BARRIER] : [];
  const there = [add(pipeline, a, b, 1), ...between];
  const back = [add(pipeline, b, a, 1)];
  const recordings = (closing ? [[...there, ...back]] : [there, back]).map((commands) => gpu.record(commands));
  for (let i = 0; i < 50; i++) for (const recording of recordings) recording.submit();
  return gpu.read([{ buffer: a, bytes: BYTES }]).then(([bytes]) => new Int32Array(bytes.buffer)[0]);
}

/** The loader of TypeScript is not inherited. */
const worker = (way: string) =>
  new Worker(`import("tsx/esm/api").then(({ tsImport }) => tsImport("${import.meta.url}", "${import.meta.url}"))`, {
    eval: true,
    workerData: way,
  });

/** A software driver's memory is the process's. */
const HELD_BYTES = 400e6;

const WAYS = {
  finishes: async () => console.log(await start()),
  exitsEarly() {
    start();
    process.exit(0);
  },
  async workers() {
    await Promise.all([start(), once(worker("finishes"), "exit"), once(worker("exitsEarly"), "exit")]);
    const doomed = worker("waits");
    await once(doomed, "message");
    await doomed.terminate();
    console.log(await start());
  },
  async terminatesHolder() {
    await start();
    const holder = worker("holds");
    await once(holder, "message");
    const held = process.memoryUsage.rss();
    await holder.terminate();
    console.log(held - process.memoryUsage.rss() > HELD_BYTES);
  },
  holds() {
    const gpu = openVulkan();
    const piece = new Uint8Array(HELD_BYTES / 8).fill(1);
    for (let i = 0; i < 8; i++) gpu.write(gpu.allocate(piece.length), piece);
    gpu.readSync([]);
    parentPort.postMessage("full");
    setInterval(() => {}, 1000);
  },
  waits() {
    start();
    parentPort.postMessage("busy");
    setInterval(() => {}, 1000);
  },
  lacksBarrier: () => start({ barrier: false }),
  lacksBarrierBetweenSubmissions: () => start({ closing: false }),
  loadsBadModule() {
    const vk = loadVulkan();
    const vkCreateShaderModule = (device, info, allocator, module) => {
      // The header's bound on ids.
      new Uint32Array(info.pCode.buffer, info.pCode.byteOffset)[3] = 2;
      return vk.vkCreateShaderModule(device, info, allocator, module);
    };
    return start({ vk: { ...vk, vkCreateShaderModule } });
  },
};

await WAYS[isMainThread ? process.argv[2] : workerData]();
