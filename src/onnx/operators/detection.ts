/** Operators on the boxes of object detectors. */

import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { sampleTerms, tapsAt } from "../../ops/sampling.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
import { fromStart } from "./indexing.ts";

function nonMaxSuppression(n: OnnxNode): readonly Value[] {
  const [{ g }, scores] = [n, n.input(1, 3)];
  const boxes = g.conform(n.input(0), [scores.shape[0], scores.shape[2], 4], () => "the boxes do not match the scores");
  const [center, size] = ops.split(g, boxes, [2, 2], 2);
  const corners = (): Value =>
    ops.concat(
      g,
      [-0.5, 0.5].map((half) => ops.add(g, center, ops.mul(g, size, half))),
      2,
    );
  const limits = [0, 0, -Infinity].map((fallback, i) =>
    n.optional(2 + i) ? n.scalar(2 + i) : g.full("float32", [], fallback),
  );
  return g.emit({ kind: "routine", routine: { name: "nonMaxSuppression" } }, [
    n.flag("center_point_box") ? corners() : boxes,
    scores,
    ...limits,
  ]);
}

/** Pools each region in a trip of its own. `pool` gets its image, and its start and end on each axis, rows first. */
function eachRegion(
  n: OnnxNode,
  boxes: Value,
  images: Value,
  pool: (image: Value, spans: readonly Value[][]) => Value,
): Value {
  const { g } = n;
  const scanned = [
    ops.mul(g, boxes, n.float("spatial_scale", 1)),
    g.conform(images, [boxes.shape[0]], () => "each region needs an image"),
  ];
  const { collected } = g.loop({ state: [], scanned }, (_trip, _state, [box, index]) => {
    const [left, top, right, bottom] = ops.split(g, box, ops.ones(4), 0).map((edge) => g.reshape(edge, []));
    const image = ops.take(g, n.input(0, 4), 0, fromStart(n, "a batch index", index), n.name);
    return {
      state: [],
      emitted: [
        pool(image, [
          [top, bottom],
          [left, right],
        ]),
      ],
    };
  });
  return collected[0];
}

function roiAlign(n: OnnxNode): Value {
  const { g } = n;
  const bins = [n.positive("output_height", 1), n.positive("output_width", 1)];
  const aligned =
    n.version >= 16 && n.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") === "half_pixel";
  const [averages, ratio] = [n.choice("mode", "avg", "max") === "avg", n.int("sampling_ratio", 0)];
  return eachRegion(n, n.input(1, 2), n.input(2, 1), (image, spans) => {
    const { dtype } = image;
    const extents = spans.map(([start, end]) =>
      aligned ? ops.sub(g, end, start) : ops.maximum(g, ops.sub(g, end, start), 1),
    );
    const counts = extents.map(
      (extent, axis): Size =>
        ratio > 0 ? ratio : g.extent(g.cast(g.unary("ceil", ops.div(g, extent, bins[axis])), "int32")),
    );
    const lattice = counts.map((count, axis) => sz.mul(count, bins[axis]));
    const taps = spans.map(([start], axis) => {
      const size = g.size(image.shape[1 + axis], dtype);
      const fractions = ops.div(g, ops.add(g, g.iota(dtype, lattice[axis]), 0.5), g.size(lattice[axis], dtype));
      const along = ops.add(g, ops.sub(g, start, aligned ? 0.5 : 0), ops.mul(g, fractions, extents[axis]));
      // A sample within one element of the image takes its edge, and any other is 0.
      const near = ops.and(g, ops.lessEqual(g, -1, along), ops.lessEqual(g, along, size));
      const coordinates = ops.where(g, near, ops.clip(g, along, 0, ops.sub(g, size, 1)), -2);
      return tapsAt(
        g,
        g.reshape(ops.alongAxis(g, coordinates, lattice, axis, "RoiAlign"), [1, sz.product(lattice)]),
        "linear",
      );
    });
    const terms = sampleTerms(g, ops.unsqueeze(g, image, 0), taps).reduce((a, b) =>
      ops.binary(g, averages ? "add" : "max", a, b),
    );
    const samples = g.reshape(terms, [image.shape[0], bins[0], counts[0], bins[1], counts[1]]);
    const empty = ops.equal(g, g.size(sz.product(counts), "int32"), 0);
    return ops.where(g, empty, 0, (averages ? ops.mean : ops.max)(g, samples, [2, 4]));
  });
}

function maxRoiPool(n: OnnxNode): Value {
  const { g } = n;
  const bins = n.ints("pooled_shape") ?? [];
  if (bins.length !== 2) n.fail(`pooled_shape must have two sizes, not ${bins.length}`);
  const [images, boxes] = ops.split(g, n.input(1, 2), [1, 4], 1);
  return eachRegion(n, boxes, g.cast(ops.flatten(g, images), "int32"), (image, spans) => {
    const rounded = (x: Value): Value => g.unary("trunc", ops.add(g, x, ops.mul(g, ops.sign(g, x), 0.5)));
    // Each pass pools the first axis of the space, and leaves its bins last.
    const peaks = spans.reduce((x, span, axis) => {
      const [start, end] = span.map(rounded);
      const binSize = ops.div(g, ops.maximum(g, ops.add(g, ops.sub(g, end, start), 1), 1), bins[axis]);
      const edge = (i: number): Value => ops.mul(g, ops.add(g, g.iota(x.dtype, bins[axis]), i), binSize);
      const offsets = ops.unsqueeze(g, ops.sub(g, g.iota(x.dtype, x.shape[1]), start), [1, 2]);
      const inside = ops.and(
        g,
        ops.lessEqual(g, g.unary("floor", edge(0)), offsets),
        ops.less(g, offsets, g.unary("ceil", edge(1))),
      );
      return ops.max(g, ops.where(g, inside, ops.unsqueeze(g, x, 3), -Infinity), 1);
    }, image);
    return ops.where(g, ops.equal(g, peaks, -Infinity), 0, peaks);
  });
}

export const DETECTION: OperatorTable = {
  MaxRoiPool: onFloats(maxRoiPool),
  NonMaxSuppression: onFloats(nonMaxSuppression),
  RoiAlign: onFloats(roiAlign),
};
