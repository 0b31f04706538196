/** Every operator that we import, by domain and name. */

import { ML_DOMAIN, type SourceNode } from "../../graph/source.ts";
import type { Operator, OperatorTable } from "../node.ts";
import { ACTIVATIONS } from "./activations.ts";
import { ATTENTION, PREVIEW } from "./attention.ts";
import { CONTROL } from "./control.ts";
import { CONVOLUTION } from "./convolution.ts";
import { DETECTION } from "./detection.ts";
import { ELEMENTWISE } from "./elementwise.ts";
import { GENERATORS } from "./generators.ts";
import { INDEXING } from "./indexing.ts";
import { LAYOUT } from "./layout.ts";
import { LOSSES } from "./losses.ts";
import { MICROSOFT_ATTENTION } from "./microsoft-attention.ts";
import { EXPERTS } from "./microsoft-experts.ts";
import { MICROSOFT_FUSIONS } from "./microsoft-fusions.ts";
import { GROUPED_ATTENTION } from "./microsoft-grouped-attention.ts";
import { PACKED_WEIGHTS } from "./microsoft-packed-weights.ts";
import { MICROSOFT_QUANTIZATION } from "./microsoft-quantization.ts";
import { FEATURES } from "./ml/features.ts";
import { LINEAR_MODELS } from "./ml/linear.ts";
import { TREES } from "./ml/trees.ts";
import { COUNTING } from "./ngrams.ts";
import { NORMALIZATION } from "./normalization.ts";
import { POOLING } from "./pooling.ts";
import { PRODUCTS } from "./products.ts";
import { QUANTIZATION } from "./quantization.ts";
import { RANDOM } from "./random.ts";
import { RECURRENT } from "./recurrent.ts";
import { REDUCTIONS } from "./reductions.ts";
import { RESIZE } from "./resize.ts";
import { RETIRED } from "./retired.ts";
import { SAMPLING } from "./sampling.ts";
import { SEQUENCES } from "./sequences.ts";
import { SIGNAL } from "./signal.ts";
import { SLICING } from "./slicing.ts";

export const NEWEST_OPSET = 27;

export interface Family {
  readonly title: string;
  readonly domain: string;
  readonly operators: OperatorTable;
}

/** In the order of the table in the documentation. */
export const FAMILIES: readonly Family[] = [
  { title: "Elementwise", domain: "", operators: ELEMENTWISE },
  { title: "Activations", domain: "", operators: ACTIVATIONS },
  { title: "Constants and shapes", domain: "", operators: GENERATORS },
  { title: "Layout", domain: "", operators: { ...LAYOUT, ...SLICING } },
  { title: "Indexing", domain: "", operators: INDEXING },
  { title: "Reductions and sorting", domain: "", operators: REDUCTIONS },
  { title: "Products", domain: "", operators: PRODUCTS },
  { title: "Convolution and pooling", domain: "", operators: { ...CONVOLUTION, ...POOLING } },
  { title: "Normalisation", domain: "", operators: NORMALIZATION },
  { title: "Resampling", domain: "", operators: { ...RESIZE, ...SAMPLING } },
  { title: "Detection", domain: "", operators: DETECTION },
  { title: "Attention", domain: "", operators: ATTENTION },
  { title: "Control flow and recurrence", domain: "", operators: { ...CONTROL, ...RECURRENT } },
  { title: "Sequences and optionals", domain: "", operators: SEQUENCES },
  { title: "Quantisation", domain: "", operators: QUANTIZATION },
  { title: "Signals", domain: "", operators: SIGNAL },
  { title: "Random numbers", domain: "", operators: RANDOM },
  { title: "Losses and text", domain: "", operators: { ...LOSSES, ...COUNTING } },
  { title: "Retired", domain: "", operators: RETIRED },
  { title: "Models", domain: ML_DOMAIN, operators: { ...LINEAR_MODELS, ...TREES } },
  { title: "Features", domain: ML_DOMAIN, operators: FEATURES },
  { title: "Attention", domain: "ai.onnx.preview", operators: PREVIEW },
  { title: "Attention", domain: "com.microsoft", operators: { ...MICROSOFT_ATTENTION, ...GROUPED_ATTENTION } },
  { title: "Fusions", domain: "com.microsoft", operators: MICROSOFT_FUSIONS },
  { title: "Quantisation", domain: "com.microsoft", operators: { ...MICROSOFT_QUANTIZATION, ...PACKED_WEIGHTS } },
  { title: "Mixtures of experts", domain: "com.microsoft", operators: EXPERTS },
];

const OPERATORS: ReadonlyMap<string, Operator> = new Map(
  FAMILIES.flatMap(({ domain, operators }) =>
    Object.entries(operators).map(([name, operator]) => [`${domain} ${name}`, operator]),
  ),
);

export const findOperator = ({ domain, operator }: SourceNode): Operator | undefined =>
  OPERATORS.get(`${domain} ${operator}`);
