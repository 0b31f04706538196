/** In Node, a model compiles on the compiler's thread, which also compiles ahead while no model runs. */

import { admit } from "../../image/guards.ts";
import { threadPacer } from "../../runtime/pacing/pacer.ts";
import type { GuardedImage, Pack, Request } from "../../variants/maker.ts";
import { neighboursOf } from "./call-kinds.ts";
import { cancelIdleWork, whenIdle } from "./idle.ts";
import { jobFor, outcomeOf, sampleOf } from "./messages.ts";
import { ModelMaker } from "./model-maker.ts";
import type { Outline } from "./outline.ts";
import { compileElsewhere, hasThread } from "./thread-node.ts";

export { whileBusy } from "./idle.ts";
export { expectJob } from "./thread-node.ts";

/** A smaller model compiles here, a stage at a time, in less time than a thread takes to start. */
const MIN_NODES_FOR_THREAD = 48;
/** For each variant in use, how many others are compiled ahead. */
const MAX_NEIGHBOURS = 8;

const outlineIds = new WeakMap<Outline, number>();
let outlineCount = 0;

function idOf(outline: Outline): number {
  const id = outlineIds.get(outline) ?? outlineCount++;
  outlineIds.set(outline, id);
  return id;
}

export class HostMaker extends ModelMaker {
  readonly hasOwnThread: boolean = true;
  /** By `keyOf`: the kinds of call that have been used or compiled ahead, and the images of the latter until they are used. */
  private readonly anticipated: Map<string, GuardedImage | undefined> = new Map();

  /** So that the first batch of two, say, does not wait for the compiler. */
  anticipate(request: Request): void {
    if (this.model.nodeCount < MIN_NODES_FOR_THREAD) return;
    const sample = { ...request, inputs: request.inputs.map(sampleOf) };
    const done = this.slot<true>(request, "anticipated");
    this.anticipated.set(this.keyOf(request), undefined);
    whenIdle(this, async () => {
      if (await done?.read()) return;
      const neighbours = neighboursOf(this.model.outline.declared, sample.inputs).slice(0, MAX_NEIGHBOURS);
      const tasks = neighbours.map((inputs) => () => this.compileAhead({ ...sample, inputs }));
      whenIdle(this, ...tasks, async () => this.noteAnticipated(sample));
    });
  }

  /** Tells later processes that the cache has all the neighbours of this kind of call that can be had. */
  noteAnticipated(request: Request): void {
    this.slot(request, "anticipated")?.write(true);
  }

  dispose(): void {
    cancelIdleWork(this);
    this.anticipated.clear();
  }

  protected override takeAnticipated(request: Request): GuardedImage | undefined {
    const key = this.keyOf(request);
    const made = this.anticipated.get(key);
    if (!made || !admit(made.guards, request.inputs)) return undefined;
    this.anticipated.set(key, undefined);
    return made;
  }

  protected override async compile(outline: Outline, request: Request, pack?: Pack): Promise<GuardedImage> {
    return (await this.compileOnThread(outline, request, true, pack)) ?? super.compile(outline, request);
  }

  /** What nobody awaits is compiled only if another thread can do it. */
  private async compileAhead(request: Request): Promise<void> {
    const key = this.keyOf(request);
    if (this.anticipated.has(key)) return;
    this.anticipated.set(key, await this.findOr(request, (outline) => this.compileOnThread(outline, request, false)));
  }

  private async compileOnThread(
    outline: Outline,
    request: Request,
    isAwaited: boolean,
    pack?: Pack,
  ): Promise<GuardedImage | undefined> {
    // Loading the compiler here takes longer than a thread that has it takes over a small model.
    if (this.model.nodeCount < MIN_NODES_FOR_THREAD && (this.compiler || !hasThread())) return undefined;
    const job = await jobFor(outline, idOf(outline), request, pack !== undefined);
    const answer = await compileElsewhere(job, isAwaited, (image) => pack?.(image, this.model.weights));
    // To receive an image, to store it and to load it each take milliseconds.
    return answer && outcomeOf(await threadPacer.yieldIfDue(answer));
  }
}
