/** Each kernel's time beside its floor. The launches of one kernel at one shape make one row. */

import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatCount, formatExtents, formatShare, formatSpent, formatTime } from "./format.ts";
import { Gauge } from "./gauge.tsx";
import type { Group } from "./lookup.ts";
import type { ViewProps } from "./view.ts";

/** Rows with the most come first. */
const ORDERS = {
  Kernel: ({ kernels }: Group) => -kernels[0].launch,
  Launches: ({ count }: Group) => count,
  Time: ({ ms }: Group) => ms,
  Floor: ({ floor }: Group) => floor.ms,
  "Over floor": ({ ms, floor }: Group) => ms - floor.ms,
} as const;

export function KernelTable({ lookup, selection, found, select }: ViewProps): JSX.Element {
  const [order, setOrder] = useState<keyof typeof ORDERS>("Time");
  const groups = lookup.groups
    .filter(({ kernels }) => !found || kernels.some(({ id }) => found.has(id) || id === selection?.id))
    .sort((a, b) => ORDERS[order](b) - ORDERS[order](a));
  const shown = groups.map(
    ({ kernels }) =>
      kernels.find(({ id }) => id === selection?.id) ?? kernels.find(({ id }) => found?.has(id)) ?? kernels[0],
  );
  const chosen = shown.findIndex(({ id }) => id === selection?.id);

  // The rows are one stop for the Tab key, with the arrows moving inside it, and they follow a choice that is made elsewhere.
  const body = useRef<HTMLTableSectionElement>(null);
  useLayoutEffect(() => {
    const element = body.current?.rows[chosen];
    element?.scrollIntoView({ block: "nearest" });
    if (body.current?.contains(document.activeElement)) element?.querySelector("button")?.focus();
  }, [selection, order]);
  const onKeyDown = (event: KeyboardEvent): void => {
    const next = shown[{ ArrowDown: chosen + 1, ArrowUp: chosen - 1, Home: 0, End: shown.length - 1 }[event.key] ?? -1];
    if (next === undefined) return;
    event.preventDefault();
    select(next.id);
  };
  const heading = (name: keyof typeof ORDERS, classes: string): JSX.Element => (
    <th class={classes} aria-sort={name !== order ? "none" : name === "Kernel" ? "ascending" : "descending"}>
      <button type="button" onClick={() => setOrder(name)}>
        {name}
      </button>
    </th>
  );

  const row = (group: Group, i: number): JSX.Element => {
    const { kernels, ms, count, floor } = group;
    const { id, shape, family, model } = shown[i];
    const others = kernels.length > 1 && `and ${kernels.length - 1} alike`;
    return (
      <tr key={kernels[0].id} class={`${family} ${i === chosen ? "selected" : ""}`} onClick={() => select(id)}>
        <th scope="row">
          <button
            type="button"
            aria-pressed={i === chosen}
            tabIndex={i === Math.max(chosen, 0) ? 0 : -1}
            onKeyDown={onKeyDown}
          >
            {lookup.labelOf(id)}
          </button>
          <small>
            {[formatExtents(shape), model.operators.join(" "), model.nodes[0], others].filter(Boolean).join(" · ")}
          </small>
        </th>
        <td class="number optional">{formatCount(count)}</td>
        <td class="number">
          {formatSpent(group)}
          <small>{formatShare(ms, lookup.totalMs)}</small>
        </td>
        <td class="number">
          {floor.ms > 0 ? formatTime(floor.ms) : "–"}
          <small>{floor.ms > 0 && floor.bound}</small>
        </td>
        <td class="bar">
          <Gauge timing={group} fullMs={lookup.groups[0].ms} />
        </td>
      </tr>
    );
  };
  return (
    <div class="layer sheet">
      <table class="kernels">
        <thead>
          <tr>
            {heading("Kernel", "")}
            {heading("Launches", "number optional")}
            {heading("Time", "number")}
            {heading("Floor", "number")}
            {heading("Over floor", "bar")}
          </tr>
        </thead>
        <tbody ref={body}>{groups.map(row)}</tbody>
      </table>
      {groups.length === 0 && <p class="empty">{found ? "No kernel matches the search." : "There are no kernels."}</p>}
    </div>
  );
}
