/** Kernels as text. The text says all that the code depends on, so it is also the key under which code is shared. */

import * as sz from "../graph/size.ts";
import {
  type Axis,
  type Contraction,
  type Expr,
  expressionsOf,
  expressionsUnder,
  isFitted,
  type Kernel,
  type Signature,
  type Store,
} from "./kernel.ts";

export function printKernel(kernel: Kernel, { buffers, symbols }: Signature): string {
  const { axes, serial, running, provided, store, contraction } = kernel;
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
      case "attend":
        return `attend(${operands}) over ${nest(expr.axes)}`;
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
    if (!contraction?.operands.includes(expr) || !contraction.operands.every((operand) => names.has(operand))) continue;
    const packed = isFitted(contraction) ? contraction.padded : [];
    const factors = contraction.operands.map((operand, i) => name(operand) + (packed[i] ? " (packed)" : ""));
    const tile = isFitted(contraction) ? `; ${describeTile(contraction)}` : "";
    lines.push(`  accumulator = sum of ${factors.join(" * ")} over ${nest(contraction.axes) || "one point"}${tile}`);
  }
  const assign = ({ buffer, combine }: Pick<Store, "buffer" | "combine">): void => {
    const assignment = `b${buffers.indexOf(buffer)}[${sz.keyOf(store.offset)}] ${combine ?? ""}= ${running ? `running ${running} of ` : ""}${name(store.value)}`;
    lines.push(`  ${assignment}${store.guard ? ` if ${name(store.guard)}` : ""}`);
  };
  assign(store);
  if (store.offload) lines.push(`  offload along ${store.offload.along} to ${name(store.offload.slot)}`);
  store.companions?.forEach(assign);
  return lines.join("\n");
}

function describeTile({ rows, vectors, columns, group }: Contraction): string {
  return `rows along ${rows?.name ?? "nothing"}, ${vectors} vectors along ${columns.name}${group > 1 ? `, in groups of ${group}` : ""}`;
}

const MAX_NAME_PARTS = 5;

/** A name made from what a kernel does, such as `contract_add_erf_mul`. */
export function nameKernel(kernel: Kernel): string {
  if (kernel.store.value.kind === "attend") return "attention";
  const parts = expressionsUnder([kernel.store.value]).flatMap((expr): string | [] => {
    if (expr.kind === "reduce") return { add: "sum", mul: "prod", max: "amax", min: "amin" }[expr.fn];
    if ("fn" in expr) return expr.fn;
    return expr.kind === "lookup" ? "gather" : ["fma", "select", "cast", "cube"].includes(expr.kind) ? expr.kind : [];
  });
  const role = kernel.contraction
    ? ["contract"]
    : kernel.store.position
      ? ["scatter"]
      : kernel.running
        ? ["cumulate", kernel.running]
        : [];
  const words = [...new Set([...role, ...parts])].slice(0, MAX_NAME_PARTS);
  return words.join("_") || (kernel.store.value.kind === "load" ? "copy" : "fill");
}
