/** One measurement, in a process of its own: it receives a `Job` and answers with a `Measurement` or an error. */

import { peakMemoryBytes, quantile } from "../src/cli/measuring.ts";
import { type Job, type Timing, time } from "./timing.ts";

export interface Measurement extends Pick<Timing, "outputs"> {
  readonly ms: number;
  readonly peakBytes: number;
}

async function measure(job: Job): Promise<Measurement> {
  const { times, outputs } = await time(job);
  return { ms: quantile(times, 0.5), peakBytes: peakMemoryBytes(), outputs };
}

process.once("message", async (job: Job) => {
  const answer = await measure(job).catch((error: Error) => ({ error: error.message ?? String(error) }));
  process.send?.(answer, () => process.exit());
});
