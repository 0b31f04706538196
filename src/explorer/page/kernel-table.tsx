/** Each kernel's time beside its floor. The launches of one kernel at one shape make one row. */

import type { JSX } from "preact";
import { useState } from "preact/hooks";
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
    .filter(({ kernels }) => !found || kernels.some(({ id }) => found.has(id)))
    .sort((a, b) => ORDERS[order](b) - ORDERS[order](a));
  const heading = (name: keyof typeof ORDERS, classes: string): JSX.Element => (
    <th class={classes} aria-sort={name !== order ? "none" : name === "Kernel" ? "ascending" : "descending"}>
      <button type="button" onClick={() => setOrder(name)}>
        {name}
      </button>
    </th>
  );

  const row = (group: Group): JSX.Element => {
    const { kernels, ms, count, floor } = group;
    const { id, name, shape, family } = kernels.find((kernel) => found?.has(kernel.id)) ?? kernels[0];
    const chosen = kernels.some((kernel) => kernel.id === selection?.id);
    return (
      <tr key={id} class={`${family} ${chosen ? "selected" : ""}`} onClick={() => select(id)}>
        <th scope="row">
          <button type="button" aria-pressed={chosen}>
            {name}
          </button>
          <small>{formatExtents(shape)}</small>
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
        <tbody>{groups.map(row)}</tbody>
      </table>
      {groups.length === 0 && <p class="empty">{found ? "No kernel matches the search." : "There are no kernels."}</p>}
    </div>
  );
}
