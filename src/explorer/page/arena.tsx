/** The arena over time: each buffer is a rectangle, as wide as its life and as tall as its size. */

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { counted, formatBytes } from "../../formats/quantities.ts";
import { sum } from "./lookup.ts";
import type { ViewProps } from "./view.ts";

export function ArenaView({ lookup, selection, found, select }: ViewProps): JSX.Element {
  const { parts } = lookup;
  const { blocks, arenaBytes } = lookup.exploration.planGraph;
  // Time is counted in the parts that do work.
  const columns = useMemo(
    () => [...parts.keys()].filter((id) => ["kernel", "routine"].includes(parts[id].kind)),
    [parts],
  );
  const spans = useMemo(
    () =>
      blocks.map((block) => {
        const [start, end] = [
          columns.findIndex((id) => id >= block.first),
          columns.findLastIndex((id) => id <= block.last) + 1,
        ];
        return { ...block, start, end };
      }),
    [blocks, columns],
  );
  if (arenaBytes === 0) {
    return (
      <div class="layer sheet">
        <p class="empty">The arena is empty: no intermediate value of a known size ever reaches memory.</p>
      </div>
    );
  }

  const now = columns.indexOf(selection?.id ?? -1);
  const live = spans.filter(({ start, end }) => start <= now && now < end);
  const move = (column: number): void => select(columns[Math.max(0, Math.min(columns.length - 1, column))]);
  const onKeyDown = (event: KeyboardEvent): void => {
    const column = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: columns.length }[event.key];
    if (column === undefined) return;
    event.preventDefault();
    move(column);
  };
  const onClick = ({ target, currentTarget, clientX }: MouseEvent): void => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    const { writer } = (target as SVGElement).dataset;
    if (writer === undefined) move(Math.floor(((clientX - left) / width) * columns.length));
    else select(Number(writer));
  };
  const [across, up] = [
    (count: number) => `${(100 * count) / columns.length}%`,
    (bytes: number) => `${(100 * bytes) / arenaBytes}%`,
  ];

  return (
    <div class="layer sheet arena">
      <p>
        {counted(blocks.length, "buffer")} of {formatBytes(sum(blocks, ({ bytes }) => bytes))} in all share{" "}
        <strong>{formatBytes(arenaBytes)}</strong>.{" "}
        {now < 0
          ? "Each is coloured as the kernel that writes it. Choose one to see that kernel."
          : `While ${lookup.labelOf(columns[now])} runs, ${formatBytes(sum(live, ({ bytes }) => bytes))} is in use.`}
      </p>
      <div class="plot">
        <div class="axis bytes">
          {[1, 0.75, 0.5, 0.25, 0].map((share) => (
            <span key={share}>{formatBytes(Math.round(share * arenaBytes))}</span>
          ))}
        </div>
        <div
          class="blocks"
          role="slider"
          aria-label="The arena over time"
          aria-valuemin={1}
          aria-valuemax={columns.length}
          aria-valuenow={now + 1}
          tabIndex={0}
          onKeyDown={onKeyDown}
          onClick={onClick}
        >
          <svg aria-hidden="true">
            {spans.map(({ start, end, offset, bytes, writer }, i) => (
              <rect
                key={i}
                class={`block ${lookup.kernel(writer)?.family ?? "movement"} ${writer === selection?.id ? "selected" : found && !found.has(writer) ? "faded" : ""}`}
                x={across(start)}
                width={across(end - start)}
                y={up(arenaBytes - offset - bytes)}
                height={up(bytes)}
                data-writer={writer}
              >
                <title>{`${formatBytes(bytes)}, written by ${lookup.labelOf(writer)}`}</title>
              </rect>
            ))}
            {now >= 0 && <rect class="now" x={across(now)} width={across(1)} height="100%" />}
          </svg>
        </div>
        <div class="axis time">
          <span>first kernel</span>
          <span>last kernel</span>
        </div>
      </div>
    </div>
  );
}
