/** The method: each side in its own process, in turn, for several rounds, with every answer checked. */

import { quantile } from "../src/cli/measuring.ts";
import { relativeError } from "./agreement.ts";
import { measureFmaPeak } from "./peak.ts";
import type { Pipeline } from "./pipelines/catalogue.ts";
import type { Processes, Runtime } from "./processes.ts";
import type { Job } from "./timing.ts";
import type { Workload } from "./workloads.ts";

/** What each of our devices is compared with. */
export const PEERS = { native: "onnxruntime-node", wasm: "onnxruntime-web" } as const;
export type DeviceName = keyof typeof PEERS;

export const peerOf = ({
  group,
  device,
}: Pick<Row, "group" | "device">): (typeof PEERS)[DeviceName] | "node-llama-cpp" =>
  group === "llama.cpp" ? "node-llama-cpp" : PEERS[device];

export interface Method {
  readonly devices: readonly DeviceName[];
  readonly threads: number;
  readonly rounds: number;
  readonly peers: boolean;
  readonly quick: boolean;
}

/** The medians over the rounds, or why there are none. */
export interface Side {
  readonly ms?: number;
  readonly peakBytes?: number;
  readonly relativeError?: number;
  readonly failure?: string;
}

export interface Row {
  readonly workload: string;
  readonly group: (Workload | Pipeline)["group"];
  readonly device: DeviceName;
  readonly ours: Side;
  readonly peer?: Side;
  /** The peer's time over ours. */
  readonly ratio?: number;
  readonly arithmetic?: { readonly gflops: number; readonly peakGflops: number; readonly share: number };
}

const USUAL_TOLERANCE = 1e-4;
/** V8 optimises Wasm in the background, and takes seconds over it. */
const WARM_UP_MS = { native: 1000, wasm: 3000 } as const;
const MEASURING_MS = 1000;
const QUICK_SCALE = 1 / 3;

export type Round = Required<Omit<Side, "failure">>;

/** Times a workload in one process. It fails if the answer is ours and wrong. */
export type Measure = (runtime: Runtime, job: Pick<Job, "provider" | "threads" | "repeat">) => Promise<Round>;

/** Makes a workload's model and inputs, and finds the right answers. */
export async function prepare(
  processes: Pick<Processes, "store" | "measure">,
  workload: Pick<Workload, "name" | "model" | "calls" | "tolerance">,
): Promise<Measure> {
  const { name, tolerance = USUAL_TOLERANCE } = workload;
  const model = await workload.model();
  const task = {
    model: typeof model === "string" ? model : await processes.store(name, model),
    calls: await workload.calls(),
  };
  // On one thread, since on more its ScatterND loses updates to repeated indices.
  const expected = await processes.measure("onnxruntime-node", { ...task, provider: "cpu", threads: 1 });
  return async (runtime, job) => {
    const { ms, peakBytes, outputs } = await processes.measure(runtime, { ...task, ...job });
    const error = Math.max(...outputs.map((actual, i) => relativeError(actual, expected.outputs[i])));
    // A peer's own error is recorded, and does not excuse us from the comparison.
    if (runtime === "tensorkiln" && !(error < tolerance)) {
      throw new Error(`wrong answer: the relative error is ${error.toPrecision(2)}, and ${tolerance} is allowed`);
    }
    return { ms, peakBytes, relativeError: error };
  };
}

/** One runtime on one device, and what it has measured so far. */
interface Contestant {
  readonly runtime: Runtime;
  readonly device: DeviceName;
  readonly rounds: Round[];
  failure?: string;
}

export async function compare(
  processes: Pick<Processes, "store" | "measure">,
  workload: Workload,
  method: Method,
): Promise<Row[]> {
  const { name, group, flops, extraRounds = 0, isNativeOnly } = workload;
  const devices = method.devices.filter((device) => !isNativeOnly || device === "native");
  const identify = (device: DeviceName): Pick<Row, "workload" | "group" | "device"> => ({
    workload: name,
    group,
    device,
  });
  if (devices.length === 0) return [];

  let measure: Measure;
  try {
    measure = await prepare(processes, workload);
  } catch (error) {
    return devices.map((device) => ({ ...identify(device), ours: { failure: (error as Error).message } }));
  }

  const takeTurn = async ({ runtime, device, rounds }: Contestant): Promise<void> => {
    const scale = method.quick ? QUICK_SCALE : 1;
    const repeat = { warmUpMs: WARM_UP_MS[device] * scale, measuringMs: MEASURING_MS * scale };
    rounds.push(
      await measure(runtime, {
        provider: runtime === "onnxruntime-node" ? "cpu" : device,
        threads: group === "peak" ? 1 : method.threads,
        repeat: group === "cold" ? undefined : repeat,
      }),
    );
  };

  const pairs = devices.map((device) =>
    (method.peers ? (["tensorkiln", PEERS[device]] as const) : (["tensorkiln"] as const)).map(
      (runtime): Contestant => ({ runtime, device, rounds: [] }),
    ),
  );
  const peaks: number[] = [];
  for (let round = 0; round < method.rounds + (method.quick ? 0 : extraRounds); round++) {
    for (const contestant of pairs.flat().filter(({ failure }) => failure === undefined)) {
      await takeTurn(contestant).catch((error: Error) => {
        contestant.failure = error.message;
      });
    }
    if (flops !== undefined && pairs[0][0].failure === undefined) peaks.push(measureFmaPeak());
  }

  return pairs.map((pair) => {
    const [ours, peer]: (Side | undefined)[] = pair.map(summarise);
    const ms = ours?.ms;
    const [gflops, peakGflops] = [flops && ms && flops / ms / 1e6, quantile(peaks, 0.5)];
    return {
      ...identify(pair[0].device),
      ours: ours as Side,
      peer,
      ratio: ms && peer?.ms && peer.ms / ms,
      arithmetic: gflops ? { gflops, peakGflops, share: gflops / peakGflops } : undefined,
    };
  });
}

export function summarise({ rounds, failure }: Pick<Contestant, "rounds" | "failure">): Side {
  if (failure !== undefined) return { failure };
  const median = (field: "ms" | "peakBytes"): number =>
    quantile(
      rounds.map((round) => round[field]),
      0.5,
    );
  return {
    ms: median("ms"),
    peakBytes: median("peakBytes"),
    relativeError: Math.max(...rounds.map((round) => round.relativeError)),
  };
}
