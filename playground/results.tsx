/** The two panes that a run fills: its outputs with its times, and its kernels. */

import type { JSX } from "preact";
import { Explorer } from "../src/explorer/page/explorer.tsx";
import { formatTime } from "../src/explorer/page/format.ts";
import { Figure } from "../src/explorer/page/summary.tsx";
import { OutputView } from "./outputs.tsx";
import type { Progress } from "./session.ts";

export function Results({
  progress: { phase, outcome, exploration, serial, fresh },
}: {
  readonly progress: Progress;
}): JSX.Element {
  const waiting = (what: string): string =>
    phase === "idle" || phase === "waiting" ? `A run's ${what} will appear here.` : "Working…";
  return (
    <>
      <section class={`result ${outcome && !fresh.outcome ? "stale" : ""}`} aria-label="Outputs">
        {outcome ? (
          <>
            <header>
              <dl class="figures">
                <Figure label="first run, with compilation">{formatTime(outcome.firstRunMs)}</Figure>
                {outcome.runMs !== undefined && <Figure label="each run after">{formatTime(outcome.runMs)}</Figure>}
              </dl>
              <small>{outcome.device}</small>
            </header>
            <div class="outputs">
              {outcome.outputs.map((output) => (
                <OutputView key={output.name} output={output} />
              ))}
            </div>
          </>
        ) : (
          <p class="empty">{waiting("outputs")}</p>
        )}
      </section>
      <section class={`compiler ${exploration && !fresh.exploration ? "stale" : ""}`} aria-label="Kernels">
        {exploration ? (
          <Explorer key={serial} exploration={exploration} />
        ) : (
          <p class="empty">
            {fresh.exploration
              ? "The reference device interprets the graph node by node, and has no kernels. Choose wasm or webgpu to see them."
              : waiting("kernels")}
          </p>
        )}
      </section>
    </>
  );
}
