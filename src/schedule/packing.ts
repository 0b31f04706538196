/** Copies a contraction's operand into the order in which its tiles read it. */

import { bytesOf, type DType } from "../graph/dtype.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Axis, axis, type Expr, hasPoint, type MapKernel, onBehalfOf } from "../kernel/kernel.ts";
import { byStride, mentions } from "../kernel/strides.ts";
import { linearize } from "./indexing.ts";
import type { PlanBuffer } from "./plan.ts";

/** Makes buffers for packed operands, and runs the kernels that fill them. */
export interface Packer {
  allocate(dtype: DType, length: Size, fixed: boolean): PlanBuffer;
  launch(kernel: MapKernel): void;
}

/** The order `[outer…, panel, summed…, column within the panel, inner…]`, less the axes that an operand ignores. */
export interface Packing {
  readonly outer: readonly Axis[];
  readonly columns: Axis;
  readonly width: number;
  readonly summed: readonly Axis[];
  readonly inner: readonly Axis[];
}

export const isWeight = ({ buffer }: Expr<"load">): boolean =>
  ["constant", "derived"].includes((buffer as PlanBuffer).storage.kind);

/** Gives the same element, from the packed copy. Weights are packed once, at load. */
export function pack(source: Expr<"load">, packing: Packing, packer: Packer): Expr<"load"> {
  const { columns, width } = packing;
  const [outer, summed, inner] = [packing.outer, packing.summed, packing.inner].map((nest) =>
    nest.filter(({ name }) => mentions(source.offset, name)),
  );
  const extents = (nest: readonly Axis[]): Size[] => nest.map(({ extent }) => extent);
  const indices = (nest: readonly Axis[]): Size[] => nest.map(({ index }) => index);
  const shape = [...extents(outer), sz.ceilDiv(columns.extent, width), ...extents(summed), width, ...extents(inner)];
  const isStatic = [...shape, source.offset].flatMap(sz.variablesOf).every(({ below }) => below !== undefined);
  const whole = [...packing.outer, columns, ...packing.summed, ...packing.inner];
  // What is packed at load cannot ask whether a run's nest has a point, so it must be safe to read regardless.
  const isAtLoad = isWeight(source) && isStatic && (whole.every(hasPoint) || staysWithin(source));
  const buffer = packer.allocate(source.dtype, sz.product(shape), isAtLoad);
  if (buffer.storage.kind === "derived") {
    buffer.storage.isReversible = readsAllOnce(source, [...outer, columns, ...summed, ...inner]);
  }
  const offsetOf = (panel: Size, column: Size): Size =>
    linearize([...indices(outer), panel, ...indices(summed), column, ...indices(inner)], shape);

  const copy = (panels: readonly Axis[], panel: Size, within: Axis): void => {
    const column = sz.add(sz.mul(panel, width), within.index);
    const offset = sz.substitute(source.offset, ({ key }) => (key === columns.name ? column : undefined));
    const store = { buffer, offset: offsetOf(panel, within.index), value: { ...source, offset } };
    const kernel: MapKernel = { kind: "map", axes: [...outer, ...panels, ...summed, within, ...inner], store };
    packer.launch(isAtLoad ? kernel : onBehalfOf(whole, kernel));
  };
  const full = axis("panel$", sz.floorDiv(columns.extent, width));
  copy([full], full.index, axis("column$", width));
  copy([], full.extent, axis("column$", sz.mod(columns.extent, width)));
  return { ...source, buffer, offset: offsetOf(sz.floorDiv(columns.index, width), sz.mod(columns.index, width)) };
}

/** The length of a load's buffer, in the elements that it reads. */
const lengthFor = ({ buffer, dtype }: Expr<"load">): Size =>
  sz.floorDiv(buffer.length, bytesOf(dtype) / bytesOf(buffer.dtype));

function staysWithin(load: Expr<"load">): boolean {
  return sz.provesNonNegative(load.offset) && sz.provesNonNegative(sz.sub(sz.sub(lengthFor(load), 1), load.offset));
}

/** Whether a load meets each element of its buffer at exactly one point of these axes. */
function readsAllOnce({ buffer, dtype, offset }: Expr<"load">, axes: readonly Axis[]): boolean {
  const nest = byStride(axes, offset);
  const shape = nest.map(({ extent }) => extent);
  const dense = linearize(
    nest.map(({ index }) => index),
    shape,
  );
  return (
    sz.same(dense, offset) && sz.same(sz.mul(sz.product(shape), bytesOf(dtype) / bytesOf(buffer.dtype)), buffer.length)
  );
}
