/** Brings an image's weights into a CPU device's memory, and runs the launches that pack them. */

import { present } from "../../error.ts";
import { bytesOf } from "../../graph/dtype.ts";
import { bytesIn, NO_ARENA } from "../../image/arena.ts";
import { FRAME, Status } from "../../image/frame.ts";
import type { ImageLaunch } from "../../image/image.ts";
import type { PlanBuffer } from "../../image/plan.ts";
import type { Stages } from "../../stages.ts";
import type { HostWeight } from "../weight.ts";
import { type Filler, hasGaps, weightIn } from "../weight-cache.ts";
import type { Block, Host } from "./host.ts";
import type { LoadedImage } from "./loaded.ts";
import { asBackup } from "./unpack.ts";
import type { Workspace } from "./workspace.ts";

/** Between pauses, for each thread. Packing writes to new pages, so this takes far longer than as much fuel in a run. */
const PACKING_FUEL = 2e5;
/** Likewise, for bytes that the host copies or clears. */
const BYTES_BETWEEN_PAUSES = 2 * 2 ** 20;

export class Packer implements Filler<Block> {
  private readonly loaded: LoadedImage;
  private readonly host: Host;
  private readonly workspace: Workspace;
  private readonly threads: number;

  constructor(loaded: LoadedImage, workspace: Workspace, threads: number) {
    this.loaded = loaded;
    this.host = loaded.machine.host;
    this.workspace = workspace;
    this.threads = threads;
  }

  *constant(weight: HostWeight): Stages<Block> {
    const { host } = this;
    const bytes = yield* weight.lend();
    // Where there is a compactor, code can reach only the device's own memory.
    if (host.compactor) {
      return yield* filling(host.allocate(bytes.length), (block) =>
        inPieces(bytes.length, (start, end) => block.bytes().set(bytes.subarray(start, end), start)),
      );
    }
    return onLoan(host.borrow(bytes), weight, host);
  }

  *derived(
    buffer: PlanBuffer,
    launches: readonly ImageLaunch[],
    blockOf: (source: PlanBuffer) => Block,
  ): Stages<Block> {
    const block = yield* filling(this.host.allocate(bytesIn(buffer, new Map())), (empty) =>
      this.compute(buffer, launches, (each) => (each === buffer ? empty : blockOf(each))),
    );
    const isReversible = buffer.storage.kind === "derived" && buffer.storage.isReversible && launches.length > 0;
    const original = isReversible ? weightIn(launches[0].buffers[1], this.loaded.hostWeights) : undefined;
    if (!original?.wantsBackup || !this.host.discard) return block;
    const copies = launches.map(({ setup }) => present(setup?.copy, "copy"));
    return asBackup(block, original, copies, bytesOf(buffer.dtype));
  }

  private *compute(
    buffer: PlanBuffer,
    launches: readonly ImageLaunch[],
    blockOf: (buffer: PlanBuffer) => Block,
  ): Stages {
    const { loaded, workspace, threads } = this;
    const block = blockOf(buffer);
    if (hasGaps(buffer, launches)) yield* inPieces(block.length, (start, end) => block.bytes().fill(0, start, end));
    for (const launch of launches) {
      loaded.startFrame(workspace, NO_ARENA, threads);
      const { words, frame } = workspace;
      for (const each of launch.buffers) words.set(loaded.wordOf(each), blockOf(each).address);
      words.set(FRAME.step, present(loaded.image.setupSteps.get(launch), "setup step"));
      for (;;) {
        words.set(FRAME.fuel, PACKING_FUEL * threads);
        if (loaded.code.enter(frame.address) !== Status.OutOfFuel) break;
        yield;
      }
    }
  }
}

/** A function of its own, so that the block keeps no image alive. */
function onLoan(block: Block, weight: HostWeight, { discard }: Host): Block {
  const free = (): void => {
    block.free();
    weight.takeBack(discard);
  };
  return { ...block, free };
}

/** Gives the block once it is filled, and frees it if that fails or is dropped. */
function* filling(block: Block, fill: (block: Block) => Stages): Stages<Block> {
  let isFilled = false;
  try {
    yield* fill(block);
    isFilled = true;
    return block;
  } finally {
    if (!isFilled) block.free();
  }
}

function* inPieces(length: number, work: (start: number, end: number) => unknown): Stages {
  for (let start = 0; start < length; start += BYTES_BETWEEN_PAUSES) {
    if (start > 0) yield;
    work(start, Math.min(length, start + BYTES_BETWEEN_PAUSES));
  }
}
