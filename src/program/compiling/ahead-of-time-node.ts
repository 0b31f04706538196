/** Fills a cache with a model's variants before any call has asked for them. */

import { TensorkilnError } from "../../error.ts";
import type { TensorData } from "../../graph/data.ts";
import { admit, type Guards } from "../../image/guards.ts";
import type { CompileTarget } from "../../image/target.ts";
import type { Cache } from "../../variants/cache/cache.ts";
import type { Model } from "../model.ts";
import { generalizationsOf, neighboursOf } from "./call-kinds.ts";
import * as compiler from "./compiler.ts";
import { HostMaker } from "./maker-node.ts";

/** Each open axis can triple the kinds of call. The likeliest come first. */
const MAX_VARIANTS = 48;

/**
 * Compiles for a sample call and for the kinds of call around it, and gives a call that each variant serves. The model may
 * refuse some made-up sizes. Only if it refuses all is that an error: the sample's own.
 */
export function compileEveryKind(
  model: Model,
  cache: Cache,
  target: CompileTarget,
  sample: readonly TensorData[],
): (readonly TensorData[])[] {
  const { declared } = model.outline;
  const maker = new HostMaker(model, compiler, () => cache);
  const made: { readonly guards: Guards; readonly inputs: readonly TensorData[] }[] = [];
  let refusal: unknown;
  const seeds = generalizationsOf(declared, sample);
  const queue = [...seeds];
  for (const inputs of queue) {
    if (made.length === MAX_VARIANTS) break;
    if (made.some(({ guards }) => admit(guards, inputs))) continue;
    const request = { inputs, donated: [], target };
    try {
      made.push({ guards: maker.make(request).guards, inputs });
      maker.noteAnticipated(request);
    } catch (error) {
      if (!(error instanceof TensorkilnError) || error.code === "io") throw error;
      refusal ??= error;
      if (!seeds.includes(inputs)) continue;
    }
    queue.push(...neighboursOf(declared, inputs));
  }
  // A model that takes only empty tensors has been given the wrong sizes.
  const isEmpty = (inputs: readonly TensorData[]): boolean => inputs.every(({ shape }) => shape.includes(0));
  if (refusal && made.every(({ inputs }) => isEmpty(inputs))) throw refusal;
  return made.map(({ inputs }) => inputs);
}
