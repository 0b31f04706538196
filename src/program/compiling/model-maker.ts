/** The variants of a model: from the cache, or else compiled on this thread. */

import { present } from "../../error.ts";
import { WeightNeeded } from "../../graph/constant.ts";
import type { TensorHandle } from "../../graph/data.ts";
import { admit } from "../../image/guards.ts";
import type { Specialized } from "../../optimize/specialize.ts";
import { inSlices, threadPacer } from "../../runtime/pacing/pacer.ts";
import { atOnce } from "../../stages.ts";
import { type Cache, openCache, type Slot } from "../../variants/cache/cache.ts";
import type { GuardedImage, Made, Pack, Request, TestBed, VariantMaker } from "../../variants/maker.ts";
import type { Model } from "../model.ts";
import { kindOf } from "./call-kinds.ts";
import type * as Compiler from "./compiler.ts";
import { digestOf, type Outline } from "./outline.ts";

/** The variants of one kind of call that the cache keeps. A model that needs one for each size must not fill it. */
const SLOTS_FOR_A_KIND = 8;

export class ModelMaker implements VariantMaker {
  readonly inputNames: readonly string[];
  protected readonly model: Model;
  protected readonly compiler: typeof Compiler | undefined;
  private readonly openCache: () => Cache | undefined;
  /** The model's own, until a weight has to be revealed. */
  private outline: Outline;
  private digest: string | undefined;

  /** Without `compiler`, only `makeAsync` works. */
  constructor(model: Model, compiler?: typeof Compiler, cacheOpener: () => Cache | undefined = openCache) {
    this.compiler = compiler;
    this.openCache = cacheOpener;
    this.model = model;
    this.inputNames = model.inputs.map(({ name }) => name);
    this.outline = model.outline;
  }

  specialize(inputs: readonly TensorHandle[]): Specialized {
    return this.revealing(() => present(this.compiler, "compiler").specializeOutline(this.outline, inputs));
  }

  make(request: Request): Made {
    const made = this.revealing(() => {
      const search = this.search(request);
      let found = this.takeAnticipated?.(request);
      while (!found && search.slot) found = search.consider(search.slot.readSync());
      return found ?? search.store(atOnce(present(this.compiler, "compiler").compileOutline(this.outline, request)));
    });
    return { ...made, weights: this.model.weights };
  }

  async makeAsync(request: Request, pack?: Pack, bed?: TestBed): Promise<Made> {
    for (;;) {
      try {
        const made =
          bed && this.model.tunes
            ? await this.findOrTune(request, bed)
            : (this.takeAnticipated?.(request) ??
              (await this.findOr(request, (outline) => this.compile(outline, request, pack))));
        return { ...made, weights: this.model.weights };
      } catch (error) {
        this.reveal(error);
      }
    }
  }

  /** An image that was compiled before any call asked for it. */
  protected takeAnticipated?(request: Request): GuardedImage | undefined;

  /** A stage at a time. */
  protected async compile(outline: Outline, request: Request, _pack?: Pack): Promise<GuardedImage> {
    const { compileOutline } = this.compiler ?? (await import("./compiler.ts"));
    return inSlices(compileOutline(outline, request));
  }

  /** The cache's image for the call. If it has none, it is given what `compile` makes. */
  protected async findOr<Compiled extends GuardedImage | undefined>(
    request: Request,
    compile: (outline: Outline) => Promise<Compiled>,
    mustBeTuned = false,
  ): Promise<GuardedImage | Compiled> {
    const { outline } = this;
    const search = this.search(request);
    while (search.slot) {
      const found = search.consider(await search.slot.read(), mustBeTuned);
      if (found) return found;
    }
    const made = await compile(outline);
    return made ? threadPacer.yieldIfDue(search.store(made)) : made;
  }

  protected keyOf({ inputs, donated, target }: Request): string {
    return JSON.stringify([kindOf(this.outline.declared, inputs), donated, target]);
  }

  protected slot<Entry>(request: Request, name: string | number): Slot<Entry> | undefined {
    const cache = this.openCache();
    if (!cache) return undefined;
    this.digest ??= digestOf(this.outline);
    return cache.slot(this.digest, this.keyOf(request), name);
  }

  /** The tuned image takes the plain one's place in the cache, so later programs get it without asking. */
  private findOrTune(request: Request, bed: TestBed): Promise<GuardedImage> {
    const tune = async (outline: Outline): Promise<GuardedImage> =>
      (this.compiler ?? (await import("./compiler.ts"))).tuneOutline(outline, request, bed);
    return this.findOr(request, tune, true);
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
  consider(entry: GuardedImage | undefined, mustBeTuned = false): GuardedImage | undefined {
    const serves = entry && admit(entry.guards, this.request.inputs);
    if (serves && (entry.tuning || !mustBeTuned)) return entry;
    if (!entry || serves) this.vacancy = this.slot;
    this.slot = this.vacancy ? undefined : this.slotAt(++this.position);
    return undefined;
  }

  store(made: GuardedImage): GuardedImage {
    this.vacancy?.write(made);
    return made;
  }
}
