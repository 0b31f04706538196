/**
 * Prepares a product with block-quantised weights for a CPU. kernel/quantized-blocks.ts has the picture and the words.
 * It takes one of three forms, which share one packing of the weights:
 *
 * - Where the model allows it, activations are rounded to 8 bits by block, and summed by integer dot products.
 * - Otherwise a few rows are summed by block in floating point, since their time goes in reading the weights.
 * - More rows take the weights widened one by one, as any other narrow weights are.
 */

import { present } from "../error.ts";
import * as sz from "../graph/size.ts";
import { binary, cast, constant, index, unary } from "../kernel/expressions.ts";
import {
  type Axis,
  axis,
  type ContractionKernel,
  dependsOn,
  type Expr,
  mapUnder,
  onBehalfOf,
  type Product,
  type QuantizedBlocks,
  substituteIn,
} from "../kernel/kernel.ts";
import { fieldsPerPart, WORD_BITS } from "../kernel/quantized-blocks.ts";
import { mentions, pointsOf } from "../kernel/strides.ts";
import { linearize } from "./indexing.ts";
import { elementOfNew } from "./materialize.ts";
import { type Packer, type Packing, pack } from "./packing.ts";
import type { QuantizedProduct } from "./quantized-weights.ts";
import type { Panel } from "./tiling.ts";
import type { Processor } from "./tuning.ts";

/** Up to this many rows fit one tile, so nothing would reuse a widened panel. */
const FEW_ROWS = 3;
/** The greatest magnitude of a rounded activation. */
const LEVELS = 127;

export function packQuantizedProduct(
  kernel: ContractionKernel,
  found: QuantizedProduct,
  columns: Axis,
  vectors: number,
  processor: Processor,
  packer: Packer,
): { product: Product; panel: Panel } {
  const { activation, bits, blocks, term } = found;
  const word = axis("word$", ((term.extent as number) * bits) / WORD_BITS);
  const outer = kernel.axes.filter((each) => each !== columns);
  const packing = { outer, columns, width: vectors * processor.lanes, summed: [...blocks, word], inner: [] };
  const words = found.unsigned(packWords(found, word, packing, packer));
  const [scale, zero] = mapUnder([found.scale, found.zero], (expr) =>
    expr.kind === "load" && dependsOn(expr, columns.name) ? pack(expr, packing, packer) : expr,
  );
  const panelFor = (group: Panel["group"]): Panel => ({ columns: columns.name, vectors, group, padded: [true, true] });
  const byBlocks = (first: Expr, rounded?: QuantizedBlocks["rounded"]): Product => ({
    operands: [first, at(words, word, 0)].map((operand) => cast(operand, "float32")),
    axes: blocks,
    blocks: { bits, length: term.extent as number, scale, zero, rounded },
  });

  const rows = outer.filter(({ name }) => dependsOn(activation, name));
  if (kernel.product.mayQuantize) {
    const store: Storing = (value, axes) => {
      const result = elementOfNew(packer, value, [...rows, ...axes], false);
      const { buffer, offset } = result;
      packer.launch(
        onBehalfOf(kernel.axes, { kind: "map", axes: [...rows, ...axes], store: { buffer, offset, value } }),
      );
      return result;
    };
    // Two products of whole bytes can overflow 16 bits.
    // A weight of fewer bits is the same byte whether that is signed or not.
    const isWide = processor.quadSumBits === 32;
    const group = (bits === 8 ? isWide && !processor.quadsAreSigned : isWide || processor.dotsBytePairs) ? 4 : 2;
    const { first, ...rounded } = roundActivations(found, rows, group, store);
    return { product: byBlocks(first, rounded), panel: panelFor(group) };
  }

  if (sz.interval(pointsOf(rows))[1] <= FEW_ROWS)
    return { product: byBlocks(at(activation, term, 0)), panel: panelFor(1) };

  const field = axis("field$", WORD_BITS / bits);
  const shifted = binary("shiftRight", words, index(sz.mul(field.index, bits), "int32"));
  const integer = binary("and", shifted, constant(2 ** bits - 1, "int32"));
  const weight = binary("mul", binary("sub", cast(integer, "float32"), zero), scale);
  const operands = [at(activation, term, sz.add(sz.mul(word.index, field.extent), field.index)), weight];
  return { product: { operands, axes: [...blocks, word, field] }, panel: panelFor(1) };
}

/** Gives a load of the packed words. They are copied whole where the model has them so, and otherwise byte by byte. */
function packWords({ bytes, byte }: QuantizedProduct, word: Axis, packing: Packing, packer: Packer): Expr<"load"> {
  const part = axis("part$", WORD_BITS / 8);
  const source = at(bytes, byte, sz.add(sz.mul(word.index, part.extent), part.index)) as Expr<"load">;
  const asWord = (load: Expr<"load">): Expr<"load"> | undefined => {
    const [offset, misalignment] = sz.divide(sz.sub(load.offset, part.index), part.extent);
    return misalignment === 0 && !mentions(offset, part.name) ? { ...load, dtype: "int32", offset } : undefined;
  };
  const whole = asWord(source);
  if (whole) return pack(whole, packing, packer);
  return present(asWord(pack(source, { ...packing, inner: [part] }, packer)), "word of packed bytes");
}

/** Launches a kernel that stores a value for each row and each point of `axes`, row-major. Gives the load of it. */
type Storing = (value: Expr, axes: readonly Axis[]) => Expr<"load">;

/** Rounds each block of activations to multiples of a step of its own. `first` is where its first plane starts. */
function roundActivations(
  { activation, bits, blocks, term }: QuantizedProduct,
  rows: readonly Axis[],
  group: 2 | 4,
  store: Storing,
): { first: Expr; step: Expr; negatedSum: Expr } {
  const overBlock = (fn: "max" | "add", x: Expr): Expr => ({
    kind: "reduce",
    fn,
    axes: [term],
    dtype: x.dtype,
    operands: [x],
  });
  const greatest = overBlock("max", unary("abs", activation));
  const step = store(binary("div", greatest, constant(LEVELS, "float32")), blocks);
  // In a block of zeros the quotient is NaN, which the cast takes to 0.
  const levels = store(cast(unary("round", binary("div", activation, step)), "int8"), [...blocks, term]);
  const negatedSum = store(cast(unary("neg", overBlock("add", cast(levels, "int32"))), "float32"), blocks);

  const fields = fieldsPerPart(bits, group);
  if (fields === 1) return { first: at(levels, term, 0), step, negatedSum };
  const [field, part] = [axis("field$", fields), axis("part$", (term.extent as number) / fields)];
  const nest = [...rows, ...blocks, part];
  const offset = linearize(
    nest.map((each) => each.index),
    nest.map(({ extent }) => extent),
  );
  // A part's levels are loaded as one integer where that fits a lane, since a strided load has no vector form.
  const dtype = fields === 2 ? "int16" : "int32";
  const level =
    fields > 4
      ? at(levels, term, sz.add(sz.mul(part.index, fields), field.index))
      : cast(binary("shiftRight", { ...levels, dtype, offset }, index(sz.mul(field.index, 8), dtype)), "int8");
  const planes = store(group === 4 ? level : cast(level, "int16"), [field, ...blocks, part]);
  return { first: at(at(planes, field, 0), part, 0), step, negatedSum };
}

const at = (expr: Expr, { name }: Axis, position: sz.Size): Expr => substituteIn([expr], name, position)[0];
