/** What the page and its worker say to each other. */

import type { Exploration } from "../src/explorer/explore.ts";
import type { TypedArray } from "../src/graph/data.ts";
import type { DType } from "../src/graph/dtype.ts";

export const DEVICES = ["wasm", "webgpu", "reference"] as const;

export interface Job {
  readonly device: (typeof DEVICES)[number];
  readonly source: ProgramSource | ModelSource;
}

export interface ProgramSource {
  readonly kind: "program";
  readonly text: string;
}

export interface ModelSource {
  readonly kind: "model";
  /** The model, and then any files of its external data. */
  readonly files: readonly File[];
  /** By the name of an input. */
  readonly settings: ReadonlyMap<string, InputSetting>;
  /** Whether the user has asked for a run. Until then, a model whose inputs need settings is only loaded. */
  readonly isSettled: boolean;
}

/** As the user typed them. What is blank is made up. */
export interface InputSetting {
  readonly shape: string;
  readonly fill: string;
}

export interface DeclaredInput {
  readonly name: string;
  readonly type: string;
}

export interface Output {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly elements: TypedArray;
}

export interface Outcome {
  readonly device: string;
  readonly outputs: readonly Output[];
  /** With compilation. */
  readonly firstRunMs: number;
  /** Undefined where a run is too slow to repeat. */
  readonly runMs: number | undefined;
}

export interface Failure {
  readonly message: string;
  /** Where in the program it happened, from 1. */
  readonly line: number | undefined;
}

/** A job is answered by several of these, of which `waiting`, `done` or `failed` is the last. */
export type Reply =
  | { readonly kind: "loaded"; readonly inputs: readonly DeclaredInput[] }
  | { readonly kind: "waiting" }
  | { readonly kind: "ran"; readonly outcome: Outcome }
  | { readonly kind: "done"; readonly exploration: Exploration | undefined }
  | { readonly kind: "failed"; readonly failure: Failure };
