/** The run at a glance: its totals, and a strip in which each launch is as wide as its time. */

import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { formatBytes } from "../../formats/quantities.ts";
import { formatCount, formatTime } from "./format.ts";
import { sum } from "./lookup.ts";
import type { ViewProps } from "./view.ts";

const FAMILIES = ["contraction", "reduction", "elementwise", "indexing", "movement"] as const;

export function Summary({ lookup, selection, found, select }: ViewProps): JSX.Element {
  const { kernels, totalMs, exploration } = lookup;
  const { arenaBytes, nodeCount } = exploration.planGraph;
  const starts = useMemo(() => {
    const elapsed = [0];
    for (const { launch, ms } of kernels) elapsed.push(elapsed[launch] + ms);
    return elapsed;
  }, [kernels]);
  const percent = (ms: number): string => `${totalMs > 0 ? (100 * ms) / totalMs : 0}%`;
  const slices = useMemo(
    () =>
      kernels.map(({ id, launch, family, ms }) => (
        // biome-ignore lint/a11y/noStaticElementInteractions: a shortcut to what the table offers a keyboard.
        <rect
          key={id}
          class={`${family} ${launch % 2 ? "odd" : ""} ${found && !found.has(id) ? "faded" : ""}`}
          x={percent(starts[launch])}
          width={percent(ms)}
          height="100%"
          onClick={() => select(id)}
        >
          <title>{`${lookup.labelOf(id)}: ${formatTime(ms)}`}</title>
        </rect>
      )),
    [lookup, found],
  );
  const chosen = lookup.kernel(selection?.id);

  return (
    <section class="summary" aria-label="Summary">
      <dl class="figures">
        <Figure label="in kernels">{formatTime(totalMs)}</Figure>
        <Figure label="at their floors">{formatTime(sum(kernels, ({ floor }) => floor.ms))}</Figure>
        <Figure label={`${kernels.length === 1 ? "kernel" : "kernels"} of ${formatCount(nodeCount)} nodes`}>
          {formatCount(kernels.length)}
        </Figure>

        <Figure label="arena">{formatBytes(arenaBytes)}</Figure>
      </dl>
      <ul class="legend">
        {FAMILIES.filter((family) => kernels.some((kernel) => kernel.family === family)).map((family) => (
          <li key={family} class={family}>
            {family}
          </li>
        ))}
      </ul>
      <svg class="strip" role="img" aria-label="The time of each kernel, in the order of the run">
        {slices}
        {chosen && (
          <rect
            class="marker"
            x={percent(starts[chosen.launch])}
            width={percent(Math.max(chosen.ms, totalMs / 1000))}
            height="100%"
          />
        )}
      </svg>
    </section>
  );
}

export function Figure({
  label,
  children,
}: {
  readonly label: string;
  readonly children: ComponentChildren;
}): JSX.Element {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}
