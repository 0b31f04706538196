/** The pipelines of transformers.js that the benchmark times, as plain data. `scripts/zoo/make.sh` makes their models. */

import { homedir } from "node:os";
import { join } from "node:path";

export const ZOO: string = join(homedir(), ".cache", "tensorkiln", "zoo");

export interface Pipeline {
  readonly name: string;
  /**
   * `pipelines` times warm calls, and `decoding` warm runs of the model alone. `llama.cpp` sets those beside
   * node-llama-cpp. The other two time a new process from before
   * the import to the end of the first call: the first to use a cache, and the second.
   */
  readonly group: "pipelines" | "decoding" | "llama.cpp" | "empty-cache" | "warm-cache";
  readonly description: string;
  readonly task: "feature-extraction" | "text-generation" | "automatic-speech-recognition" | "image-classification";
  /** A folder of the zoo, and the form of the weights in it. */
  readonly model: string;
  readonly dtype: "fp32" | "q8" | "q4";
  /** For `feature-extraction`: passages of 512 tokens, in the place of one short query. */
  readonly passages?: number;
  /** Whether it is also timed on `wasm`, beside onnxruntime-web. */
  readonly onWasm?: boolean;
  /** For `decoding`: the tokens in the cache to begin with, and those that each run adds. */
  readonly decoding?: readonly [context: number, tokens: number];
}

type Form = Omit<Pipeline, "group">;

const FORMS = { fp32: "float32", q8: "int8", q4: "4 bits" } as const;

const family =
  (name: string, title: string, task: Pipeline["task"], model: string, passages?: number) =>
  (dtype: Pipeline["dtype"]): Form => ({
    name: `${name}-${dtype}`,
    description: `${title}, ${FORMS[dtype]}`,
    task,
    model,
    dtype,
    passages,
  });

const query = family("query", "MiniLM, one query", "feature-extraction", "all-MiniLM-L6-v2");
const passages = family("passages", "MiniLM, 4×512 tokens", "feature-extraction", "all-MiniLM-L6-v2", 4);
const chat = family("chat", "SmolLM2-135M, 40 tokens", "text-generation", "smollm2");
const fusedChat = family("fused-chat", "SmolLM2-135M, fused, 40 tokens", "text-generation", "smollm2-genai");
const whisper = family("whisper", "Whisper tiny.en", "automatic-speech-recognition", "whisper-tiny.en");
const vit = family("vit", "ViT-base, one picture", "image-classification", "vit-base");

const WARM = [
  ...[chat("fp32"), chat("q4"), fusedChat("q4"), whisper("fp32"), whisper("q8")].map((form) => ({
    ...form,
    onWasm: true,
  })),
  ...[vit, passages].flatMap((form) => [form("fp32"), form("q8")]),
];
const FIRST_ANSWERS = [query("fp32"), query("q8"), fusedChat("q4"), whisper("q8"), vit("q8")];

const STEPS = [
  ["token-after-32", "a token after 32", [32, 1]],
  ["prefill", "a prompt of 1,024", [0, 1024]],
  ["token-after-1024", "a token after 1,024", [1024, 1]],
] as const;
const DECODING = [fusedChat("q4"), chat("q4"), chat("q8"), chat("fp32")].flatMap((form) =>
  STEPS.map(
    ([name, words, decoding]): Pipeline => ({
      ...form,
      group: "decoding",
      name: `${form.name}-${name}`,
      description: `${form.description.replace(", 40 tokens", "")}: ${words}`,
      decoding,
    }),
  ),
);

export const PIPELINES: readonly Pipeline[] = [
  ...WARM.map((form): Pipeline => ({ ...form, group: "pipelines" })),
  ...DECODING,
  ...DECODING.slice(0, STEPS.length).map(
    (step): Pipeline => ({ ...step, group: "llama.cpp", name: `${step.name}-llama.cpp` }),
  ),
  ...(["empty-cache", "warm-cache"] as const).flatMap((group) =>
    FIRST_ANSWERS.map((form) => ({ ...form, group, name: `${form.name}-${group}` })),
  ),
];
