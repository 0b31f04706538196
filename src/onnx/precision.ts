/**
 * A model's 16-bit floats are computed in float32 and stay so between operators, as on ONNX Runtime's CPU. Models rely on
 * that: the square of 300 in an RMS norm is already beyond float16. Only a cast from another type and the model's outputs
 * round. Inputs and weights stay in 16 bits until an operator computes with them.
 *
 * So a name has two types: that of the tensor that holds it, and its *stated* type, which the model gives it.
 */

import type { Builder } from "../graph/builder.ts";
import { type DType, isFloat, isHalf } from "../graph/dtype.ts";
import type { SourceNode } from "../graph/source.ts";
import * as ops from "../ops/index.ts";
import { findFloat8 } from "./element-types.ts";
import type { OnnxNode } from "./node.ts";
import { heldType, isValue, type OnnxValue } from "./value.ts";

/** These convert for themselves, or hand their inputs to a nested graph. */
const TAKING_ANY_WIDTH: ReadonlySet<string> = new Set(["BitCast", "Cast", "CastLike", "If", "Loop", "Scan"]);

/** These only move elements, so a weight that passes through them is never held in float32. */
const MOVING: ReadonlySet<string> = new Set([
  ...["Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Split"],
  ...["Squeeze", "Tile", "Transpose", "Unsqueeze"],
]);

export const widened = (g: Builder, operand: OnnxValue): OnnxValue =>
  isValue(operand) ? ops.widen(g, operand) : operand;

/** The operands as the node's operator takes them. */
export function computable(g: Builder, { operator }: SourceNode, operands: readonly OnnxValue[]): readonly OnnxValue[] {
  const types = operands.map(heldType);
  if (!types.some((dtype) => dtype && isHalf(dtype)) || TAKING_ANY_WIDTH.has(operator)) return operands;
  return MOVING.has(operator) && !types.includes("float32") ? operands : operands.map((operand) => widened(g, operand));
}

type TypeRule = (n: OnnxNode, output: number) => DType | undefined;

const firstFloat: TypeRule = (n) => n.statedTypes.find((dtype) => dtype && isFloat(dtype));

/** Whether the model says that the node's products are of float16. What is in a nested graph says so for itself. */
export const multipliesHalves = (n: OnnxNode): boolean =>
  firstFloat(n, 0) === "float16" && !TAKING_ANY_WIDTH.has(n.source.operator) && n.source.operator !== "SequenceMap";

const likeInput =
  (position: number): TypeRule =>
  (n) =>
    n.statedTypes[position];
const likeBody: TypeRule = (n, output) => n.bodyTypes[output];
/** The operator gives its result the stated type itself. */
const asHeld: TypeRule = () => undefined;

/** The second and third results are float32. */
const withStatistics: TypeRule = (n, output) => (output === 1 || output === 2 ? undefined : n.statedType(0));

/** The operators whose float results need not have the type of their first float input. */
const TYPE_RULES: ReadonlyMap<string, TypeRule> = new Map(
  Object.entries<TypeRule>({
    BatchNormalization: (n, output) => n.statedTypes[output === 0 ? 0 : 3],
    Bernoulli: asHeld,
    BitCast: asHeld,
    Cast: (n) => (n.version >= 19 && findFloat8(n.int("to")) ? undefined : n.dtype("to")),
    CastLike: likeInput(1),
    DequantizeLinear: (n) => n.dtype("output_dtype", n.statedType(1)),
    EyeLike: asHeld,
    If: likeBody,
    LayerNormalization: withStatistics,
    Loop: (n, output) => n.bodyTypes[output + 1],
    MelWeightMatrix: asHeld,
    OneHot: likeInput(2),
    QuantizeLinear: asHeld,
    RandomNormalLike: asHeld,
    RandomUniformLike: asHeld,
    RMSNormalization: likeInput(1),
    Scan: likeBody,
    SequenceMap: likeBody,
    SkipLayerNormalization: withStatistics,
    SkipSimplifiedLayerNormalization: withStatistics,
    SimplifiedLayerNormalization: likeInput(1),
  }),
);

/** The stated type of a node's result, if that is held in float32. */
export const statedFloatType: TypeRule = (n, output) => (TYPE_RULES.get(n.source.operator) ?? firstFloat)(n, output);
