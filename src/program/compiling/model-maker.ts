/** The variants of a model: from the cache, from the compiler's thread, or compiled here. */

import { compileElsewhere, hasThread } from "#host/program/compiling/thread";
import { present } from "../../error.ts";
import { WeightNeeded } from "../../graph/constant.ts";
import type { TensorHandle } from "../../graph/data.ts";
import { admit } from "../../image/guards.ts";
import type { Specialized } from "../../optimize/specialize.ts";
import { inSlices } from "../../runtime/pacing/pacer.ts";
import { atOnce } from "../../stages.ts";
import { type Cache, openCache, type Slot } from "../../variants/cache/cache.ts";
import type { GuardedImage, Made, Request, VariantMaker } from "../../variants/maker.ts";
import type { Model } from "../model.ts";
import { kindOf, neighboursOf } from "./call-kinds.ts";
import type * as Compiler from "./compiler.ts";
import { cancelIdleWork, whenIdle } from "./idle.ts";
import { jobFor, outcomeOf, sampleOf } from "./messages.ts";
import { digestOf, type Outline } from "./outline.ts";

/** A smaller model compiles here, a stage at a time, in less time than a thread takes to start. */
const MIN_NODES_FOR_THREAD = 48;
/** The variants of one kind of call that the cache keeps. A model that needs one for each size must not fill it. */
const SLOTS_FOR_A_KIND = 8;
/** For each variant in use, how many others are compiled ahead. */
const MAX_NEIGHBOURS = 8;

let outlineCount = 0;

export class ModelMaker implements VariantMaker {
  private readonly model: Model;
  private readonly compiler: typeof Compiler | undefined;
  private readonly openCache: () => Cache | undefined;
  /** The model's own, until a weight has to be revealed. */
  private outline: Outline;
  private outlineId: number = outlineCount++;
  private digest: string | undefined;
  /** By `keyOf`: the kinds of call that have been used or compiled ahead, and the images of the latter until they are used. */
  private readonly anticipated: Map<string, GuardedImage | undefined> = new Map();

  /** Without `compiler`, only `makeAsync` works. */
  constructor(model: Model, compiler?: typeof Compiler, cacheOpener: () => Cache | undefined = openCache) {
    this.compiler = compiler;
    this.openCache = cacheOpener;
    this.model = model;
    this.outline = model.outline;
  }

  specialize(inputs: readonly TensorHandle[]): Specialized {
    return this.revealing(() => present(this.compiler, "compiler").specializeOutline(this.outline, inputs));
  }

  make(request: Request): Made {
    const made = this.revealing(() => {
      const search = this.search(request);
      let found = this.takeAnticipated(request);
      while (!found && search.slot) found = search.consider(search.slot.readSync());
      return found ?? search.store(atOnce(present(this.compiler, "compiler").compileOutline(this.outline, request)));
    });
    return { ...made, weights: this.model.weights };
  }

  async makeAsync(request: Request): Promise<Made> {
    for (;;) {
      try {
        const made = this.takeAnticipated(request) ?? (await this.findOrCompile(request, true));
        return { ...(made as GuardedImage), weights: this.model.weights };
      } catch (error) {
        this.reveal(error);
      }
    }
  }

  /** So that the first batch of two, say, does not wait for the compiler. */
  anticipate(request: Request): void {
    if (this.model.nodeCount < MIN_NODES_FOR_THREAD) return;
    const sample = { ...request, inputs: request.inputs.map(sampleOf) };
    const done = this.slot<true>(request, "anticipated");
    this.anticipated.set(this.keyOf(request), undefined);
    whenIdle(this, async () => {
      if (await done?.read()) return;
      const neighbours = neighboursOf(this.outline.declared, sample.inputs).slice(0, MAX_NEIGHBOURS);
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

  private async compileAhead(request: Request): Promise<void> {
    const key = this.keyOf(request);
    if (!this.anticipated.has(key)) this.anticipated.set(key, await this.findOrCompile(request, false));
  }

  private takeAnticipated(request: Request): GuardedImage | undefined {
    const key = this.keyOf(request);
    const made = this.anticipated.get(key);
    if (!made || !admit(made.guards, request.inputs)) return undefined;
    this.anticipated.set(key, undefined);
    return made;
  }

  /** What nobody awaits is compiled only if another thread can do it. */
  private async findOrCompile(request: Request, isAwaited: boolean): Promise<GuardedImage | undefined> {
    const { outline, outlineId } = this;
    const search = this.search(request);
    while (search.slot) {
      const found = search.consider(await search.slot.read());
      if (found) return found;
    }
    // Loading the compiler here takes longer than a thread that has it takes over a small model.
    if (this.model.nodeCount >= MIN_NODES_FOR_THREAD || (!this.compiler && hasThread())) {
      const answer = await compileElsewhere(await jobFor(outline, outlineId, request), isAwaited);
      if (answer) return search.store(outcomeOf(answer));
    }
    if (!isAwaited) return undefined;
    const { compileOutline } = this.compiler ?? (await import("./compiler.ts"));
    return search.store(await inSlices(compileOutline(outline, request)));
  }

  private keyOf({ inputs, donated, target }: Request): string {
    return JSON.stringify([kindOf(this.outline.declared, inputs), donated, target]);
  }

  private slot<Entry>(request: Request, name: string | number): Slot<Entry> | undefined {
    const cache = this.openCache();
    if (!cache) return undefined;
    this.digest ??= digestOf(this.outline);
    return cache.slot(this.digest, this.keyOf(request), name);
  }

  private search(request: Request): Search {
    return new Search(request, (position) => (position < SLOTS_FOR_A_KIND ? this.slot(request, position) : undefined));
  }

  private revealing<Result>(work: () => Result): Result {
    for (;;) {
      try {
        return work();
      } catch (error) {
        this.reveal(error);
      }
    }
  }

  /** Puts the weight that the compiler has asked for into the outline, and so into the cache's key. Other errors go on. */
  private reveal(error: unknown): void {
    if (!(error instanceof WeightNeeded)) throw error;
    const data = this.model.weights[error.number].pin();
    this.outline = { ...this.outline, constants: this.outline.constants.with(error.number, data) };
    this.outlineId = outlineCount++;
    this.digest = undefined;
  }
}

/** Goes through the cache's slots for a kind of call, until one serves the call or is empty. */
class Search {
  /** The one to read next, while the search goes on. */
  slot: Slot<GuardedImage> | undefined;
  private readonly request: Request;
  private readonly slotAt: (position: number) => Slot<GuardedImage> | undefined;
  private position = 0;
  private vacancy: Slot<GuardedImage> | undefined;

  constructor(request: Request, slotAt: (position: number) => Slot<GuardedImage> | undefined) {
    this.request = request;
    this.slotAt = slotAt;
    this.slot = slotAt(0);
  }

  /** Takes what `slot` holds, and gives it back if it serves the call. */
  consider(entry: GuardedImage | undefined): GuardedImage | undefined {
    if (entry && admit(entry.guards, this.request.inputs)) return entry;
    if (!entry) this.vacancy = this.slot;
    this.slot = entry && this.slotAt(++this.position);
    return undefined;
  }

  store(made: GuardedImage): GuardedImage {
    this.vacancy?.write(made);
    return made;
  }
}
