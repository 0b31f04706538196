/**
 * An emulated platform's `native` device, with guard pages, as a device of this process. Only the images run there, so a fuzzer
 * generates, compiles and interprets at this machine's speed.
 */

import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TensorkilnError } from "../../src/error.ts";
import type { TensorData } from "../../src/graph/data.ts";
import type { Device, Executable } from "../../src/runtime/device.ts";
import { receive, send } from "./channel.ts";
import { commandOn } from "./emulators.ts";
import type { Reply, Request } from "./remote-server.ts";

export function remoteDevice(platform: string): Device {
  const folder = mkdtempSync(join(tmpdir(), "tensorkiln-remote-"));
  const pipes = ["requests", "replies"].map((name) => join(folder, name));
  execFileSync("mkfifo", pipes);
  const [command, args, env] = commandOn(platform, "remote.mjs", pipes);
  spawn(command, args, { env, stdio: "inherit" }).unref();
  const [requests, replies] = [openSync(pipes[0], "w"), openSync(pipes[1], "r")];
  rmSync(folder, { recursive: true });

  const answer = (): unknown => {
    const reply = receive(replies);
    if (reply !== undefined) return reply;
    console.error(`\n${platform} has crashed`);
    return process.exit(1);
  };
  const tell = (request: Request): void => send(requests, request);
  const unsupported = (): never => {
    throw new Error("a remote device only runs synchronously");
  };
  let loads = 0;
  return {
    ...(answer() as Pick<Device, "name" | "description" | "target">),
    blocks: true,
    load(image, weights): Executable {
      const id = loads++;
      tell({ kind: "load", id, image, weights: weights.map((weight) => weight.pin()) });
      return {
        runsSync: true,
        runSync({ inputs, bindings, threads }): TensorData[] {
          tell({ kind: "run", id, call: { inputs, bindings, threads } });
          const reply = answer() as Reply;
          if ("code" in reply) throw new TensorkilnError(reply.code, reply.message);
          for (const [i, { bytes }] of reply.inputs.entries()) (inputs[i] as TensorData).bytes.set(bytes);
          return reply.results;
        },
        run: unsupported,
        profile: unsupported,
        dispose: () => tell({ kind: "dispose", id }),
      };
    },
  };
}
