/** The other end of `remote-device.ts`: `remote.mjs REQUESTS REPLIES` runs on the emulated platform. */

import { openSync } from "node:fs";
import { NATIVE_SUPPORT } from "../../src/compile/support/native-node.ts";
import { TensorkilnError } from "../../src/error.ts";
import type { TensorData } from "../../src/graph/data.ts";
import type { Image } from "../../src/image/image.ts";
import { cpuDevice } from "../../src/runtime/cpu/device.ts";
import type { Call, Executable } from "../../src/runtime/device.ts";
import { nativeHost } from "../../src/runtime/native/host-node.ts";
import { HostWeight } from "../../src/runtime/weight.ts";
import { receive, send } from "./channel.ts";

export type Request = { readonly id: number } & (
  | { readonly kind: "load"; readonly image: Image; readonly weights: readonly TensorData[] }
  | { readonly kind: "run"; readonly call: Call }
  | { readonly kind: "dispose" }
);

/** It has the inputs as the run left them. */
export type Reply =
  { results: TensorData[]; inputs: readonly TensorData[] } | Pick<TensorkilnError, "code" | "message">;

const [requests, replies] = [openSync(process.argv[2], "r"), openSync(process.argv[3], "w")];
const device = cpuDevice(nativeHost(NATIVE_SUPPORT, { isa: undefined, guardPages: true }));
const { name, description, target } = device;
send(replies, { name, description, target });

function run(executable: Executable, call: Call): Reply {
  try {
    return { results: executable.runSync(call) as TensorData[], inputs: call.inputs as TensorData[] };
  } catch (error) {
    if (error instanceof TensorkilnError) return { code: error.code, message: error.message };
    throw error;
  }
}

const loaded: Executable[] = [];
for (let request = receive(requests) as Request; request; request = receive(requests) as Request) {
  const { id } = request;
  if (request.kind === "load")
    loaded[id] = device.load(
      request.image,
      request.weights.map((data) => new HostWeight(data)),
    );
  else if (request.kind === "run") send(replies, run(loaded[id], request.call));
  else {
    loaded[id].dispose();
    delete loaded[id];
  }
}
