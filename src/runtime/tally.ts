/** Adds up the time that a profiled run spends in each of its steps. */

import type { KernelTime } from "./device.ts";

export class Tally<Step> {
  private readonly times: Map<Step, KernelTime> = new Map();

  add(step: Step, ms: number, count = 1): void {
    const before = this.of(step);
    this.times.set(step, { ms: before.ms + ms, count: before.count + count });
  }

  of(step: Step): KernelTime {
    return this.times.get(step) ?? { ms: 0, count: 0 };
  }
}
