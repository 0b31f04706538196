/** What the benchmark times. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { counted } from "../src/formats/quantities.ts";
import { Random } from "../test/random.ts";
import {
  appendInLoop,
  FOREST_FEATURES,
  forest,
  resizeToFit,
  scatteredBoxes,
  suppressBoxes,
  topTen,
} from "./data-programs.ts";
import {
  EXPORTED,
  floats,
  images,
  integers,
  LINES,
  MODELS,
  type PlainTensor,
  passage,
  sentences,
  speechStep,
  type Tensors,
} from "./models.ts";
import { PIPELINES } from "./pipelines/catalogue.ts";
import { gatedScan, groupedAttention, maskedChain, messagePassing, product, spelledAttention } from "./programs.ts";

export interface Workload {
  readonly name: string;
  /** `cold` is timed once in each process, from before the import. `peak` runs on one thread. */
  readonly group: "models" | "exported" | "cold" | "fused" | "attention" | "data" | "trees" | "peak";
  readonly description: string;
  /** A path, or the model itself. */
  model(): Promise<string> | Uint8Array;
  /** The inputs of each call. A sample is the time of all of them in turn. */
  calls(): Promise<Tensors[]>;
  /** The relative L2 error that is allowed, if not the usual one. */
  readonly tolerance?: number;
  /** Why it cannot be run here, if so. */
  readonly missing?: string;
  /** Rounds beyond the method's, for a workload that gives one short sample in each. */
  readonly extraRounds?: number;
  readonly isNativeOnly?: boolean;
  readonly reportsMemory?: boolean;
  /** The multiplications and additions of one call. */
  readonly flops?: number;
}

/** A last bit can move a value to the next of 256 levels. This much error still keeps the cosine above 0.99. */
const QUANTISED_TOLERANCE = 0.14;

export function noise(seed: number, dims: readonly number[], least = -2, greatest = 2): PlainTensor {
  const random = new Random(seed);
  return floats(dims, () => random.real(least, greatest));
}

export function randomGraph(nodes: number, edges: number): Tensors {
  const random = new Random(1);
  const ends = (): PlainTensor => integers([edges], () => random.integer(0, nodes - 1));
  return { h: noise(2, [nodes, 64]), source: ends(), target: ends(), weight: noise(3, [edges, 1], 0, 1) };
}

export const sequence = (steps: number): Tensors => ({ h0: noise(1, [1, 32], -1, 1), xs: noise(2, [steps, 1, 32]) });

const POSITIONS = 8192;
const longSequence = (): Tensors =>
  Object.fromEntries(["q", "k", "v"].map((name, i) => [name, noise(i + 1, [1, POSITIONS, 256])]));
const int32s = (dims: readonly number[], value: number): PlainTensor => ({
  type: "int32",
  dims,
  data: Int32Array.of(value),
});

const minilm = (batch: number, length: number): Workload => ({
  name: `minilm-${batch}x${length}`,
  group: "models",
  description: `MiniLM, ${batch}×${length} tokens`,
  model: MODELS.minilm,
  calls: async () => [sentences(batch, length)],
});

function exported(name: string, description: string, inputs: () => Tensors): Workload {
  const path = join(EXPORTED, `${name}-torchscript.onnx`);
  const missing = existsSync(path) ? undefined : `run python scripts/export_models.py ${EXPORTED}`;
  return { name, group: "exported", description, missing, model: async () => path, calls: async () => [inputs()] };
}

export const WORKLOADS: readonly Workload[] = [
  minilm(1, 16),
  { ...minilm(1, 128), reportsMemory: true },
  { ...minilm(16, 64), reportsMemory: true },
  {
    ...minilm(1, 128),
    name: "int8-1x128",
    description: "MiniLM in int8, 1×128 tokens",
    model: MODELS.minilmInt8,
    calls: async () => [await passage(128)],
    tolerance: QUANTISED_TOLERANCE,
  },
  {
    name: "ocr-detection",
    group: "models",
    description: "PP-OCRv4 detection, 1×3×640×640",
    model: MODELS.detection,
    calls: async () => [await images([LINES], 640, 640)],
    reportsMemory: true,
  },
  {
    name: "ocr-recognition",
    group: "models",
    description: "PP-OCRv4 recognition, 1×3×48×320",
    model: MODELS.recognition,
    calls: async () => [await images([[LINES[0]]], 48, 320)],
  },
  {
    name: "silero",
    group: "models",
    description: "Silero VAD v5, one step of 576 samples",
    model: MODELS.silero,
    calls: async () => [speechStep()],
  },
  exported("resnet18", "ResNet-18, 1×3×224×224", () => ({ image: noise(1, [1, 3, 224, 224]) })),
  exported("distilgpt2", "DistilGPT-2, one token after 64", () => ({
    tokens: integers([1, 1], () => 464),
    past: noise(1, [6, 2, 1, 12, 64, 64]),
  })),
  {
    ...minilm(1, 16),
    name: "first-answer",
    group: "cold",
    description: "Import, load MiniLM, run 1×16",
    extraRounds: 4,
  },
  {
    name: "every-length",
    group: "cold",
    description: "Import, load, run each of 4 to 128 tokens",
    model: MODELS.minilm,
    calls: async () => Array.from({ length: 125 }, (_, i) => sentences(1, 4 + i)),
  },
  {
    name: "masked-chain",
    group: "fused",
    description: "A masked chain and a sum, 2048×2048",
    model: maskedChain,
    calls: async () => [{ x: noise(1, [2048, 2048]), y: noise(2, [2048, 2048]) }],
  },
  {
    name: "message-passing",
    group: "fused",
    description: "Message passing, 200,000 edges",
    model: messagePassing,
    calls: async () => [randomGraph(20_000, 200_000)],
  },
  {
    name: "gated-scan",
    group: "fused",
    description: "A recurrent cell, 2,000 steps",
    model: gatedScan,
    calls: async () => [sequence(2000)],
  },
  {
    name: "grouped-attention",
    group: "attention",
    description: "Causal attention over 8,192 positions, as one operator",
    model: groupedAttention,
    calls: async () => [{ ...longSequence(), last: int32s([1], POSITIONS - 1), total: int32s([], POSITIONS) }],
    isNativeOnly: true,
    reportsMemory: true,
  },
  {
    name: "spelled-attention",
    group: "attention",
    description: "Causal attention over 8,192 positions, spelled out",
    model: spelledAttention,
    calls: async () => [longSequence()],
    isNativeOnly: true,
    reportsMemory: true,
  },
  {
    name: "top-ten",
    group: "data",
    description: "The top 10 of 8×250,000",
    model: topTen,
    calls: async () => [{ x: noise(1, [8, 250_000]) }],
  },
  {
    name: "suppress-boxes",
    group: "data",
    description: "Suppression among 3,000 scattered boxes",
    model: suppressBoxes,
    calls: async () => [scatteredBoxes(3000)],
  },
  {
    name: "append-in-loop",
    group: "data",
    description: "Appending to a sequence, 6,000 trips",
    model: appendInLoop,
    calls: async () => [{ x: noise(1, [256]), trips: integers([], () => 6000) }],
  },
  {
    name: "resize-to-fit",
    group: "data",
    description: "Resizing to fit, 30 heights from 70×120",
    model: resizeToFit,
    calls: async () => Array.from({ length: 30 }, (_, i) => ({ x: noise(i, [1, 3, 70 + i, 120]) })),
  },
  ...[1, 10_000].map(
    (rows): Workload => ({
      name: `forest-${rows}`,
      group: "trees",
      description: `500 trees, ${counted(rows, "row")}`,
      model: forest,
      calls: async () => [{ x: noise(1, [rows, FOREST_FEATURES]) }],
    }),
  ),
  {
    name: "product",
    group: "peak",
    description: "128×384×1536 in float32 with constant weights, on one thread",
    model: () => product(384, 1536),
    calls: async () => [{ x: noise(1, [128, 384]) }],
    isNativeOnly: true,
    flops: 2 * 128 * 384 * 1536,
  },
];

/** The names of the workloads whose peak memory is reported. */
export const MEMORY_WORKLOADS: readonly string[] = [
  ...PIPELINES.filter(({ group, decoding }) => group === "pipelines" || (group === "decoding" && decoding?.[0] === 32)),
  ...WORKLOADS.filter(({ reportsMemory }) => reportsMemory),
].map(({ name }) => name);

export const descriptionOf = (name: string): string =>
  [...WORKLOADS, ...PIPELINES].find((workload) => workload.name === name)?.description ?? name;
