/** Loads a damaged file and runs what loads. The only right endings are a result and a `TensorkilnError`. */

import { countOf } from "../../../src/graph/data.ts";
import { DTYPES } from "../../../src/graph/dtype.ts";
import * as tk from "../../../src/index.ts";
import { generate } from "../../onnx/fuzz/generate.ts";
import { int64s, node, tensor, texts, writeModel } from "../../onnx/write.ts";
import { Random } from "../../random.ts";
import { traceEverything } from "../everything.ts";
import { affine, bert } from "../models.ts";
import { type Format, mutate } from "./mutate.ts";

export interface Original {
  readonly file: Uint8Array;
  /** For a model whose inputs cannot be made up, by position. */
  readonly inputs?: readonly tk.Tensor[];
}

/** What a server would set. A damaged loop may well be endless. */
const [MEMORY_LIMIT, PATIENCE_MS] = [2 ** 26, 2000];

const convolutional = () =>
  writeModel({
    inputs: { x: ["float32", [1, 2, "h", 5]] },
    outputs: ["y"],
    constants: {
      w: tensor("float32", [3, 2, 2, 2], (i) => i),
      scales: tensor("float32", [4], [1, 1, 1.5, 2]),
      pads: int64s(0, 0, 1, 0, 0, 0, 0, 2),
    },
    nodes: [
      node("Conv", ["x", "w"], "a", { pads: [1n, 0n, 1n, 1n], strides: [1n, 2n], dilations: [1n, 1n], group: 1n }),
      node("MaxPool", ["a"], "b", { kernel_shape: [2n, 2n] }),
      node("Resize", ["b", "", "scales"], "c", { mode: "linear" }),
      node("Pad", ["c", "pads"], "y"),
    ],
  });

const looping = () =>
  writeModel({
    inputs: { x: ["float32", ["n"]] },
    outputs: ["y", "seen"],
    constants: { count: tensor("int64", [], [3n]) },
    nodes: [
      node("Loop", ["count", "", "x"], ["y", "seen"], {
        body: {
          inputs: ["i", "going", "state"],
          outputs: ["going", "longer", "i"],
          nodes: [node("local.Twice", ["state"], "longer")],
        },
      }),
    ],
    functions: [
      {
        operator: "local.Twice",
        inputs: ["a"],
        outputs: ["b"],
        nodes: [node("Concat", ["a", "a"], "b", { axis: 0n })],
      },
    ],
  });

/** Text and a tree, with a label and a map as results. */
const classical = () => {
  const classlabels_strings = ["no", "yes"];
  const tree = {
    ...{
      nodes_treeids: [0n, 0n, 0n],
      nodes_nodeids: [0n, 1n, 2n],
      nodes_featureids: [1n, 0n, 0n],
      nodes_values: [0.5, 0, 0],
    },
    ...{
      nodes_modes: ["BRANCH_LEQ", "LEAF", "LEAF"],
      nodes_truenodeids: [1n, 0n, 0n],
      nodes_falsenodeids: [2n, 0n, 0n],
    },
    ...{
      class_treeids: [0n, 0n],
      class_nodeids: [1n, 2n],
      class_ids: [0n, 1n],
      class_weights: [1, 1],
      classlabels_strings,
    },
  };
  const counting = { mode: "TF", min_gram_length: 1n, max_gram_length: 2n, max_skip_count: 0n, ngram_counts: [0n, 1n] };
  return writeModel({
    opset: 20,
    inputs: { x: ["string", ["n"]] },
    outputs: { label: ["string"], chances: ["sequence of map from string to float32"], margins: ["float32"] },
    constants: { ending: texts([1], " b") },
    nodes: [
      node("StringConcat", ["x", "ending"], "text"),
      node("StringNormalizer", ["text"], "lower", { case_change_action: "LOWER" }),
      node("com.microsoft.Tokenizer", ["lower"], "words", {
        tokenexp: "(?i)[a-z]{1,3}|\\pL+",
        mincharnum: 1n,
        mark: 0n,
        pad_value: "#",
      }),
      node("TfIdfVectorizer", ["words"], "counts", {
        ...counting,
        pool_strings: ["a", "a", "b"],
        ngram_indexes: [0n, 1n],
      }),
      node("ai.onnx.ml.Scaler", ["counts"], "features", { offset: [0.5], scale: [2, 3] }),
      node("ai.onnx.ml.TreeEnsembleClassifier", ["features"], ["label", "scores"], tree),
      node("ai.onnx.ml.ZipMap", ["scores"], "chances", { classlabels_strings }),
      node("ai.onnx.ml.SVMClassifier", ["features"], ["", "margins"], {
        ...{
          classlabels_ints: [0n, 1n],
          vectors_per_class: [1n, 1n],
          support_vectors: [1, 2, 3, 4],
          coefficients: [1, -1],
        },
        ...{ rho: [0.5], kernel_type: "RBF", kernel_params: [0.5, 0, 3], prob_a: [1], prob_b: [0] },
      }),
    ],
  });
};

const layers = () =>
  tk.trace(
    ({ x, w }) => ({
      slope: tk.grad((v: tk.Tensor) => x.conv1d(v, { padding: 1 }).maxPool1d(2).softmax().square().sum())(w),
      order: x.flip(2).tile([1, 2, 1]).cumsum(2).argsort(),
    }),
    { x: { shape: ["n", 2, 6] }, w: { shape: [3, 2, 3] } },
  );

export async function originalsOf(format: Format): Promise<Original[]> {
  const models = [
    affine(),
    convolutional(),
    looping(),
    classical(),
    writeModel(generate(new Random(3))),
    bert({ layers: 1, width: 4, vocabulary: 4, positions: 4 }),
  ];
  const tensors = DTYPES.filter((dtype) => dtype !== "bfloat16").map((dtype, i) =>
    tk.ones([2, 0, 3].slice(i % 4), { dtype }),
  );
  const files = {
    onnx: async () => models,
    tkp: async () =>
      [traceEverything(), layers(), await tk.load(looping()), await tk.load(classical())].map((program) =>
        program.encode(),
      ),
    safetensors: async () =>
      [2, 12].map((count) => tk.encodeSafetensors({ ...tensors.slice(0, count) }, { metadata: { a: "b" } })),
    npy: async () => [...tensors, tk.arange(24).reshape([2, 3, 4])].map(tk.encodeNpy),
  };
  return (await files[format]()).map((file) => ({ file }));
}

function madeUp({ dtype, shape = [3], type }: tk.ValueInfo): tk.ModelValue {
  const sizes = shape.map((size) => (typeof size === "number" ? size : 3));
  if (countOf(sizes) > 1e5) throw new tk.TensorkilnError("limit", "the input is too large to make up");
  if (type === "string tensor") return sizes.reduceRight((item, size) => Array(size).fill(item), "A");
  return tk.tensor(new Array(countOf(sizes)).fill(1), { shape: sizes, dtype });
}

async function use(format: Format, file: Uint8Array, given: Original["inputs"] = []): Promise<tk.Tensor[]> {
  if (format === "npy") return [await tk.loadNpy(file)];
  if (format === "safetensors") return Object.values(await tk.loadSafetensors(file));
  using program = await tk.load(file, { memoryLimit: MEMORY_LIMIT, threads: 1 });
  const feeds = Object.fromEntries(program.inputs.map((input, i) => [input.name, given[i] ?? madeUp(input)]));
  const results = await program.run(feeds, { signal: AbortSignal.timeout(PATIENCE_MS) });
  return Object.values(results)
    .flat()
    .filter((result) => result instanceof tk.Tensor);
}

export function damaged(format: Format, originals: readonly Original[], seed: number): Original {
  const random = new Random(seed);
  const { file, inputs } = random.pick(originals);
  return { file: mutate(format, file, random), inputs };
}

/** Gives "result", "stopped" or an error's code, and throws any other error. */
export async function trial(format: Format, { file, inputs }: Original): Promise<string> {
  try {
    for (const result of await use(format, file, inputs)) {
      if (result.dataSync().length !== countOf(result.shape)) throw new Error("a tensor does not fill its shape");
    }
    return "result";
  } catch (error) {
    if (error instanceof tk.TensorkilnError) return error.code;
    if (error.name === "TimeoutError") return "stopped";
    throw error;
  }
}
