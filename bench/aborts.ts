/** `npm run bench:aborts`: how soon an abort stops the data-dependent workloads, at ten times their usual size. */

import * as tk from "tensorkiln";
import { table } from "../src/cli/report.ts";
import { appendInLoop, resizeToFit, scatteredBoxes, suppressBoxes, topTen } from "./data-programs.ts";
import { integers, type Tensors } from "./models.ts";
import { noise } from "./workloads.ts";

const CASES: readonly (readonly [name: string, model: Uint8Array, feeds: Tensors])[] = [
  ["top-ten", topTen(), { x: noise(1, [8, 2_500_000]) }],
  ["suppress-boxes", suppressBoxes(), scatteredBoxes(30_000)],
  ["append-in-loop", appendInLoop(), { x: noise(1, [256]), trips: integers([], () => 60_000) }],
  ["resize-to-fit", resizeToFit(), { x: noise(1, [1, 3, 700, 1200]) }],
];

/** When the aborts come, as shares of a whole run. */
const MOMENTS = [0.05, 0.25, 0.5, 0.75];

const rows = [["workload", "device", "whole run", "longest wait after an abort"]];
for (const [name, model, plain] of CASES) {
  for (const device of ["native", "wasm"]) {
    using program = await tk.load(model, { device });
    const feeds = Object.fromEntries(
      Object.entries(plain).map(([input, { data, dims }]) => [input, tk.tensor(data, { shape: dims, device })]),
    );
    const timed = async (signal?: AbortSignal): Promise<number> => {
      const start = performance.now();
      await program
        .run(feeds, { signal })
        .catch((error: unknown) => (signal?.aborted ? undefined : Promise.reject(error)));
      return performance.now() - start;
    };
    await timed();
    const whole = await timed();
    let longest = 0;
    // Counted from when the timer is due, so that a blocked event loop counts too.
    for (const due of MOMENTS.map((share) => Math.ceil(share * whole)))
      longest = Math.max(longest, (await timed(AbortSignal.timeout(due))) - due);
    rows.push([name, device, ...[whole, longest].map((ms) => `${ms.toFixed(1)} ms`)]);
  }
}
console.log(table(rows, [2, 3]));
