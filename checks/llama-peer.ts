/** The example language model's task, given to PyTorch. */

import { askPython } from "./python.ts";

export const QUESTION = "Explain how a compiler turns source code into machine code.";

export interface Decoded {
  readonly tokens: number[];
  /** For each token. */
  readonly milliseconds: number[];
}

export const decodeWithPyTorch = (
  folder: string,
  prompt: readonly number[],
  count: number,
  threads: number,
): Decoded & { readonly version: string } =>
  askPython(new URL("llama_oracle.py", import.meta.url), { folder, prompt, count, threads });
