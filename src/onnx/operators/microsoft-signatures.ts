/**
 * What we know of each of ONNX Runtime's own operators. They gain inputs and attributes from release to release with no
 * new version, so a node that has others must be refused: it may mean something that we do not compute.
 */

import type { SourceNode } from "../../graph/source.ts";

/** How many inputs are supported, and the attributes. Some of those are read only to be refused, or change no result. */
type Signature = readonly [inputs: number, attributes?: string];

const ATTENDING = "num_heads scale unidirectional mask_filter_value";
const SLIDING = "auto_pad pads strides dilations kernel_shape";
const MIXING = `k normalize_routing_weights use_sparse_mixer activation_type activation_alpha activation_beta swiglu_fusion
  swiglu_limit swiglu_limit_after_activation`;

export const MICROSOFT_SIGNATURES: Readonly<Record<string, Signature>> = {
  Attention: [7, `${ATTENDING} qkv_hidden_sizes do_rotary rotary_embedding_dim past_present_share_buffer`],
  BiasGelu: [2],
  CausalConvWithState: [4, "activation ndim dilation channels_last"],
  CDist: [2, "metric"],
  DequantizeLinear: [3, "axis"],
  DynamicQuantizeLSTM: [12, "direction hidden_size clip input_forget activations activation_alpha activation_beta"],
  DynamicQuantizeMatMul: [5],
  EmbedLayerNormalization: [9, "epsilon mask_index_type"],
  FastGelu: [2],
  FusedConv: [4, `${SLIDING} group activation activation_params`],
  FusedGemm: [3, "alpha beta transA transB activation activation_alpha activation_beta activation_gamma"],
  FusedMatMul: [2, "alpha transA transB transBatchA transBatchB"],
  GatherBlockQuantized: [4, "bits block_size gather_axis quantize_axis"],
  Gelu: [1],
  GroupQueryAttention: [
    17,
    `num_heads kv_num_heads scale softcap causal local_window_size smooth_softmax do_rotary rotary_interleaved qk_output
     sliding_window_cache kv_cache_bit_width k_quant_type v_quant_type qk_norm_epsilon q_norm_epsilon k_norm_epsilon`,
  ],
  LinearAttention: [6, "q_num_heads kv_num_heads scale update_rule chunk_size"],
  MatMulBnb4: [3, "K N block_size quant_type transB training_mode"],
  MatMulInteger16: [2],
  MatMulIntegerToFloat: [7],
  MatMulNBits: [6, "K N bits block_size accuracy_level weight_prepacked"],
  MoE: [8, MIXING],
  MultiHeadAttention: [10, ATTENDING],
  NhwcMaxPool: [1, `${SLIDING} ceil_mode`],
  QAttention: [9, `${ATTENDING} do_rotary past_present_share_buffer`],
  QEmbedLayerNormalization: [18, "epsilon"],
  QGemm: [9, "alpha transA transB"],
  QLinearAdd: [8],
  QLinearAveragePool: [5, `${SLIDING} ceil_mode count_include_pad channels_last`],
  QLinearConcat: [Infinity, "axis"],
  QLinearConv: [9, `${SLIDING} group channels_last`],
  QLinearGlobalAveragePool: [5, "channels_last"],
  QLinearLeakyRelu: [5, "alpha"],
  QLinearMul: [8],
  QLinearReduceMean: [5, "axes keepdims"],
  QLinearSigmoid: [5],
  QLinearSoftmax: [5, "axis opset"],
  QLinearWhere: [9],
  QMoE: [
    15,
    `${MIXING} quant_type block_size accuracy_level weights_prepacked expert_weight_bits fc1_expert_weight_bits
     fc2_expert_weight_bits fc3_expert_weight_bits`,
  ],
  QuantizeLinear: [3, "axis"],
  QuickGelu: [1, "alpha"],
  RotaryEmbedding: [4, "num_heads rotary_embedding_dim interleaved scale is_packed_batching"],
  SkipLayerNormalization: [5, "epsilon"],
  SkipSimplifiedLayerNormalization: [4, "epsilon"],
  Tokenizer: [1, "mark mincharnum pad_value separators tokenexp"],
};

/** Names the first input or attribute of a `com.microsoft` node that lies outside its signature. */
export function strayPartOf({ operator, inputs, attributes }: SourceNode): string | undefined {
  const [count, known = ""] = MICROSOFT_SIGNATURES[operator];
  const position = inputs.findIndex((name, i) => i >= count && name !== "");
  if (position >= 0) return `input ${position}`;
  // ONNX leaves names that start with two underscores to tools, for their own notes.
  const name = [...attributes.keys()].find((key) => !key.startsWith("__") && !known.split(/\s+/).includes(key));
  return name === undefined ? undefined : `the attribute ${name}`;
}
