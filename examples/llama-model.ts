/** A Llama-style language model in the tensor language, with a key-value cache that is updated in place. */

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import * as tk from "tensorkiln";
import { download } from "./hub.ts";

export const REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];

/** The fields of a Hugging Face config.json that the model needs. */
export interface Config {
  readonly hidden_size: number;
  readonly num_hidden_layers: number;
  readonly num_attention_heads: number;
  readonly num_key_value_heads: number;
  readonly rms_norm_eps: number;
  readonly rope_theta: number;
  readonly eos_token_id: number;
}

/** For each layer, the keys and the values of every position so far, as [heads, capacity, depth]. */
type Cache = (readonly [keys: tk.Tensor, values: tk.Tensor])[];

export class Llama {
  readonly config: Config;
  private readonly weights: Readonly<Record<string, tk.Tensor>>;
  private readonly depth: number;

  /** The weights are captured, so they are constants and are packed once. The cache is donated. */
  private readonly step = tk.jit(this.forward.bind(this), { donate: [2] });

  constructor(config: Config, weights: Readonly<Record<string, tk.Tensor>>) {
    this.config = config;
    this.weights = weights;
    this.depth = config.hidden_size / config.num_attention_heads;
  }

  /** The likeliest next token, again and again. It compiles once for the prompt and once for single tokens. */
  *generate(prompt: readonly number[], count: number): Generator<number> {
    const blank = (): tk.Tensor => tk.zeros([this.config.num_key_value_heads, prompt.length + count, this.depth]);
    let cache: Cache = Array.from({ length: this.config.num_hidden_layers }, () => [blank(), blank()]);
    const text = [...prompt];
    for (let seen = 0; text.length < prompt.length + count; ) {
      const [all, fresh] = [text, text.slice(seen)].map((tokens) => tk.tensor(Int32Array.from(tokens)));
      const result = this.step(all, fresh, cache);
      const token = Number(result.token);
      [cache, seen] = [result.cache, text.length];
      text.push(token);
      yield token;
    }
  }

  /** From a text to its likeliest next token, with no cache. It can be saved. */
  traced(): tk.Program {
    const next = ({ text }: { text: tk.Tensor }): { token: tk.Tensor } => {
      const blank = tk.zeros([this.config.num_key_value_heads, text.size(0), this.depth]);
      return { token: this.forward(text, text, Array(this.config.num_hidden_layers).fill([blank, blank])).token };
    };
    return tk.trace(next, { text: { dtype: "int32", shape: ["length"] } });
  }

  /** `fresh` is the end of `text` that the cache lacks. Only the length of `text` is used. */
  private forward(text: tk.Tensor, fresh: tk.Tensor, cache: Cache): { token: tk.Tensor; cache: Cache } {
    const length = text.size(0);
    const start = length.sub(fresh.size(0));
    const positions = tk.arange(start, length);
    const rotate = this.rotation(positions);
    const embeddings = this.weights["model.embed_tokens.weight"];

    let x = embeddings.indexSelect(0, fresh).astype("float32");
    const updated = cache.map(([oldKeys, oldValues], i) => {
      const layer = `model.layers.${i}`;
      const input = this.normalize(x, `${layer}.input_layernorm`);
      const heads = (name: string): tk.Tensor =>
        this.project(input, `${layer}.self_attn.${name}_proj`)
          .reshape([fresh.size(0), -1, this.depth])
          .swapaxes(0, 1);
      const keys = oldKeys.indexPut(1, positions, rotate(heads("k")));
      const values = oldValues.indexPut(1, positions, heads("v"));
      const attended = tk.attention(rotate(heads("q")), keys.narrow(1, 0, length), values.narrow(1, 0, length), {
        causal: true,
        causalOffset: start,
      });
      x = x.add(this.project(attended.swapaxes(0, 1).flatten(1), `${layer}.self_attn.o_proj`));

      const hidden = this.normalize(x, `${layer}.post_attention_layernorm`);
      const gated = this.project(hidden, `${layer}.mlp.gate_proj`)
        .silu()
        .mul(this.project(hidden, `${layer}.mlp.up_proj`));
      x = x.add(this.project(gated, `${layer}.mlp.down_proj`));
      return [keys, values] as const;
    });
    const logits = this.normalize(x.slice(-1), "model.norm").linear(this.weights["lm_head.weight"] ?? embeddings);
    return { token: logits.argmax(), cache: updated };
  }

  /** Rotary embeddings: element j of a head and element j + depth/2 turn together, by an angle that grows with position. */
  private rotation(positions: tk.Tensor): (heads: tk.Tensor) => tk.Tensor {
    const frequencies = tk.pow(this.config.rope_theta, tk.arange(0, this.depth, 2).div(-this.depth));
    const angles = positions.outer(frequencies);
    const [cos, sin] = [angles.cos(), angles.sin()];
    return (heads) => {
      const [first, second] = heads.chunk(2, -1);
      return tk.concat([first.mul(cos).sub(second.mul(sin)), second.mul(cos).add(first.mul(sin))], -1);
    };
  }

  private project(x: tk.Tensor, name: string): tk.Tensor {
    return x.linear(this.weights[`${name}.weight`]);
  }

  private normalize(x: tk.Tensor, name: string): tk.Tensor {
    return x.rmsNorm({ weight: this.weights[`${name}.weight`], eps: this.config.rms_norm_eps });
  }
}

export interface Loaded {
  readonly model: Llama;
  readonly tokenizer: Tokenizer;
  readonly folder: string;
}

/** Loads the files from a folder, or else from the hub. */
export async function loadLlama(local?: string): Promise<Loaded> {
  const paths: string[] = [];
  for (const file of FILES) paths.push(local === undefined ? await download(REPOSITORY, file) : join(local, file));
  const [config, vocabulary, settings] = await Promise.all(
    paths.slice(0, 3).map(async (path) => JSON.parse(new TextDecoder().decode(await readFile(path)))),
  );
  const model = new Llama(config, await tk.loadSafetensors(paths[3]));
  return { model, tokenizer: new Tokenizer(vocabulary, settings), folder: join(paths[0], "..") };
}

/** A question in the ChatML form that SmolLM2 was tuned on. */
export const chatPrompt = (tokenizer: Tokenizer, question: string): number[] =>
  tokenizer.encode(`<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n`).ids;
