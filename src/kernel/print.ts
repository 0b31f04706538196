/** Kernels as text. The text says all that the code depends on, so it is also the key under which code is shared. */

import * as sz from "../graph/size.ts";
import {
  type Axis,
  type Expr,
  expressionsOf,
  expressionsUnder,
  type Kernel,
  productOf,
  type QuantizedBlocks,
  recipientsOf,
  type Signature,
  serialAxisOf,
} from "./kernel.ts";
import type { AttentionTiling, Tiling } from "./tiling.ts";

const GUARDS = { none: "", blind: ", or 0 for a blind query", all: ", with 0 for NaN" } as const;

export function printKernel(kernel: Kernel, { buffers, symbols }: Signature): string {
  const { axes, provided, store } = kernel;
  const [serial, product] = [serialAxisOf(kernel), productOf(kernel)];
  const names = new Map<Expr, string>();
  const name = (expr: Expr): string => names.get(expr) as string;
  const nest = (loops: readonly Axis[]): string =>
    loops.map((axis) => `${axis.name} < ${sz.keyOf(axis.extent)}${axis.name === serial ? " in order" : ""}`).join(", ");

  const describe = (expr: Expr): string => {
    const operands = expr.operands.map(name).join(", ");
    switch (expr.kind) {
      case "constant":
        return Object.is(expr.value, -0) ? "-0" : String(expr.value);
      case "index":
        return sz.keyOf(expr.size);
      case "load":
        return `b${buffers.indexOf(expr.buffer)}[${sz.keyOf(expr.offset)}]`;
      case "unary":
      case "binary":
      case "compare":
        return `${expr.fn}(${operands})`;
      case "cube":
        return `cube ${expr.part} of ${operands}`;
      case "reduce":
        return `reduce ${expr.fn} of ${operands} over ${nest(expr.axes)}`;
      case "position":
        return `check ${expr.name} = ${operands} within ${sz.keyOf(expr.size)}`;
      case "accumulator":
        return "accumulator";
      default:
        return `${expr.kind}(${operands})`;
    }
  };

  const parameters = [...buffers.map(({ dtype }, i) => `b${i}: ${dtype}`), ...symbols];
  const condition = provided === undefined ? "" : `, if ${sz.keyOf(provided)} > 0`;
  const lines = [`(${parameters.join(", ")})`, `for ${nest(axes) || "one point"}${condition}:`];
  for (const expr of expressionsOf(kernel)) {
    lines.push(`  v${names.size}: ${expr.dtype} = ${describe(expr)}`);
    names.set(expr, `v${names.size}`);
    if (!product?.operands.includes(expr) || !product.operands.every((operand) => names.has(operand))) continue;
    lines.push(
      `  accumulator = sum of ${product.operands.map(name).join(" * ")} over ${nest(product.axes) || "one point"}`,
    );
    if (product.mayQuantize) lines.push("    which may round its activations");
    if (product.blocks) lines.push(`    ${describeBlocks(product.blocks, name)}`);
    if ((kernel.kind === "contraction" || kernel.kind === "attention") && kernel.tiling)
      for (const line of describeTiling(kernel.tiling)) lines.push(`    ${line}`);
  }

  const stored = (): string => {
    const value = name(store.value);
    switch (kernel.kind) {
      case "map":
      case "contraction":
        return value;
      case "scan":
        return `running ${kernel.fn} of ${value}`;
      case "scatter":
        return kernel.guard ? `${value} if ${name(kernel.guard)}` : value;
      case "attention":
        return `mean of ${value} by the softmax of ${name(kernel.score)} over ${nest([kernel.keys])}${GUARDS[kernel.guard]}`;
      case "procedure": {
        const operands = kernel.operands.map(
          (operand, i) => `${name(operand)} over ${nest(kernel.shapes[i]) || "one point"}`,
        );
        return `${JSON.stringify(kernel.procedure)} of ${operands.join("; ")}`;
      }
    }
  };
  for (const { buffer, combine } of recipientsOf(kernel))
    lines.push(`  b${buffers.indexOf(buffer)}[${sz.keyOf(store.offset)}] ${combine ?? ""}= ${stored()}`);
  if (kernel.kind === "scatter" && kernel.offload)
    lines.push(`  offload along ${kernel.offload.along} to ${name(kernel.offload.slot)}`);
  return lines.join("\n");
}

function describeBlocks({ bits, length, scale, zero, rounded }: QuantizedBlocks, name: (expr: Expr) => string): string {
  const weights = `blocks of ${length} weights of ${bits} bits, with scale ${name(scale)} and zero point ${name(zero)}`;
  return rounded
    ? `${weights}, by steps of ${name(rounded.step)} with negated sum ${name(rounded.negatedSum)}`
    : weights;
}

/** Every field shows, since kernels with one text share their code. */
function describeTiling(tiling: Tiling | AttentionTiling): string[] {
  if (tiling.kind === "chunks") {
    const { chunkKeys, heads, height, vectors } = tiling;
    return [
      `partial sums of ${chunkKeys} keys, in tiles of ${height} along ${heads ?? "nothing"} by ${vectors} vectors`,
    ];
  }
  if (tiling.kind === "strips") {
    const { strips, vectors, heights, unroll, blockKeys, segmentKeys, sliceDepth, sliceColumns, masking } = tiling;
    return [
      `tiles of ${heights.join(" or ")} rows by ${vectors} vectors of queries, ${unroll} terms a trip`,
      `blocks of ${blockKeys} keys, segments of ${segmentKeys ?? "all"}, masked by ${masking ?? "nothing"}`,
      `${strips} strips in a task, slices of ${sliceDepth} terms and ${sliceColumns} columns`,
    ];
  }
  if (tiling.kind === "workgroups") {
    const tiles = tiling.tiles.map(
      ({ engine, workers, cells, depth, isDoubleBuffered, minGroups }) =>
        `${workers.join(" × ")} workers of ${cells.join(" × ")} cells on ${engine}, ${1 + Number(isDoubleBuffered)} × ${depth} terms` +
        (minGroups === undefined ? "" : `, from ${minGroups} workgroups`),
    );
    return [`rows of operand ${tiling.rowOperand}`, ...tiles];
  }
  const { columns, rows, vectors, heights, bandRows, blockRows, panelsFirst, group, padded, blockTerms } = tiling;
  const { productsPerTrip, unrollsTaps, slides, prefetchers, shortBlockRows, widensPanel } = tiling;
  const line = (...parts: (string | false)[]): string => parts.filter(Boolean).join(", ");
  return [
    `tiles of ${heights.join(" or ")} rows along ${rows ?? "nothing"}, by ${vectors} vectors along ${columns}`,
    line(
      `bands of ${bandRows} rows`,
      `blocks of ${blockRows}`,
      panelsFirst && "panels first",
      prefetchers > 0 && `${prefetchers} tiles prefetch`,
      shortBlockRows > 0 && `short up to ${shortBlockRows} rows`,
    ),
    line(
      `${productsPerTrip} products a trip`,
      unrollsTaps && "taps unrolled",
      slides && "sliding",
      widensPanel && "panel widened",
      blockTerms !== undefined && `${blockTerms} terms at a time`,
      group > 1 && `in groups of ${group}`,
      ...padded.map((isPadded, side) => isPadded && `operand ${side} packed`),
    ),
  ];
}

const MAX_NAME_PARTS = 5;

/** A name made from what a kernel does, such as `contract_add_erf_mul`. */
export function nameKernel(kernel: Kernel): string {
  if (kernel.kind === "attention") return "attention";
  if (kernel.kind === "procedure") return kernel.procedure.name;
  const parts = expressionsUnder([kernel.store.value]).flatMap((expr): string | [] => {
    if (expr.kind === "reduce") return { add: "sum", mul: "prod", max: "amax", min: "amin" }[expr.fn];
    if ("fn" in expr) return expr.fn;
    return expr.kind === "lookup" ? "gather" : ["fma", "select", "cast", "cube"].includes(expr.kind) ? expr.kind : [];
  });
  const role =
    kernel.kind === "scan"
      ? ["cumulate", kernel.fn]
      : { map: [], scatter: ["scatter"], contraction: ["contract"] }[kernel.kind];
  const words = [...new Set([...role, ...parts])].slice(0, MAX_NAME_PARTS);
  return words.join("_") || (kernel.store.value.kind === "load" ? "copy" : "fill");
}
