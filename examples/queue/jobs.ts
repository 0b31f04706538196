/** What the coordinator and the workers agree on. */

import type { ModelPaths } from "../minilm.ts";

export const QUEUE = "embeddings";

/** A job's data. Its result has an embedding for each sentence. */
export type Batch = readonly string[];
export type Embeddings = readonly (readonly number[])[];

/** A worker's only argument, as JSON. */
export interface WorkerSettings {
  /** Redis's Unix socket. */
  readonly socket: string;
  /** The saved program, which has the weights. */
  readonly program: string;
  /** For the tokenizer. */
  readonly paths: ModelPaths;
  readonly threads: number;
  readonly verbose: boolean;
}
