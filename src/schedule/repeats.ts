/**
 * A model repeats its layers, so most kernels differ from an earlier one only in their buffers. What a kernel becomes
 * is worked out once for each structure, and then launched on each set of buffers.
 */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Kernel, positionsOf } from "../kernel/kernel.ts";
import { simplifyLoops } from "../kernel/loops.ts";
import { holdsReducedRange } from "./integer-dot-products.ts";
import type { Packer } from "./packing.ts";
import type { PlanBuffer } from "./plan.ts";
import { callOf, isEmpty, type KernelCall, type Scheduler } from "./scheduler.ts";

export interface Structure {
  /** All that scheduling may go by, which is everything but the elements in the buffers. */
  readonly key: string;
  readonly buffers: readonly PlanBuffer[];
}

export const describeBuffer = (buffer: PlanBuffer): string =>
  `${buffer.storage.kind} ${sz.keyOf(buffer.length)}${holdsReducedRange(buffer) ? " reduced" : ""}`;

export function structureOf(kernel: Kernel): Structure {
  const { key, buffers } = callOf(kernel);
  // Code is the same whichever node checks an index, but the kernel also gives the error its words.
  const operations = positionsOf(kernel).map(
    ({ operation, assertion }) => `${operation} ${assertion?.code} ${assertion?.problem}`,
  );
  return { key: `${key}\n${buffers.map(describeBuffer)}\n${operations}`, buffers };
}

/** The launches that do one kernel's work, and the buffers that they need besides its own. */
export class Recipe implements Packer {
  private readonly parameters: readonly PlanBuffer[];
  private readonly temporaries: PlanBuffer[] = [];
  private readonly launches: KernelCall[] = [];

  constructor(parameters: readonly PlanBuffer[]) {
    this.parameters = parameters;
  }

  allocate(dtype: PlanBuffer["dtype"], length: Size, fixed: boolean): PlanBuffer {
    this.temporaries.push({ dtype, length, storage: fixed ? { kind: "derived", launches: [] } : { kind: "arena" } });
    return this.temporaries[this.temporaries.length - 1];
  }

  launch(kernel: Kernel): void {
    if (!isEmpty(kernel)) this.submit(simplifyLoops(kernel));
  }

  /** Launches a kernel as it is. */
  submit(kernel: Kernel): void {
    if (!isEmpty(kernel)) this.launches.push(callOf(kernel));
  }

  /** Adds the launches to a plan, with `buffers` in the place of the parameters. */
  follow(s: Scheduler, buffers: readonly PlanBuffer[]): void {
    const formal = this.parameters.concat(this.temporaries);
    const actual = buffers.concat(
      this.temporaries.map(({ dtype, length, storage }) =>
        storage.kind === "derived"
          ? { dtype, length, storage: { ...storage, launches: [] } }
          : s.allocate(dtype, length, false),
      ),
    );
    for (const launch of this.launches) {
      s.append({ ...launch, buffers: launch.buffers.map((buffer) => actual[formal.indexOf(buffer)]) });
    }
  }
}
