/** A time as a bar, with the part of it that is its floor drawn solid. */

import type { JSX } from "preact";
import type { Timing } from "../explore.ts";

export function Gauge({ timing, fullMs }: { readonly timing: Timing; readonly fullMs: number }): JSX.Element {
  const width = (ms: number): string => `${fullMs > 0 ? Math.min(100, (100 * ms) / fullMs) : 0}%`;
  return (
    <span class="gauge" aria-hidden="true">
      <span class="spent" style={{ width: width(timing.ms) }} />
      <span class="floor" style={{ width: width(Math.min(timing.floor.ms, timing.ms)) }} />
    </span>
  );
}
