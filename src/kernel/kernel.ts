/**
 * The kernel AST: for each point of a loop nest, one value is computed and stored.
 *
 * No layout appears here. Broadcasts, transposes, slices and windows have become arithmetic in the offsets of loads.
 * Expressions form a DAG, and one that is reached twice is computed once.
 */

import { type CheckPurpose, present } from "../error.ts";
import type { CubePart } from "../graph/cube.ts";
import type { Scalar } from "../graph/data.ts";
import { bytesOf, type DType, isFloat } from "../graph/dtype.ts";
import type { BinaryFunction, Combiner, Comparison, UnaryFunction } from "../graph/primitives.ts";
import type { Procedure } from "../graph/routines.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { AttentionTiling, Tiling } from "./tiling.ts";

/** Memory that kernels read and write. Compared by identity. */
export interface Buffer {
  readonly dtype: DType;
  /** In elements. */
  readonly length: Size;
}

export interface Axis {
  readonly name: string;
  readonly extent: Size;
  /** The variable that runs along it. */
  readonly index: Size;
  /** For a part of an axis that was split, the name of that axis. */
  readonly whole?: string;
}

export const axis = (name: string, extent: Size): Axis => ({ name, extent, index: sz.index(name, extent) });

export const hasPoint = ({ extent }: Axis): boolean => sz.provesNonNegative(sz.sub(extent, 1));

interface Variants {
  constant: { value: Scalar };
  /** An index or size, converted to the expression's dtype. */
  index: { size: Size };
  /** On a CPU it may read bytes as wider integers, lowest byte first. The offset then counts those. */
  load: { buffer: Buffer; offset: Size };
  unary: { fn: UnaryFunction };
  binary: { fn: BinaryFunction };
  compare: { fn: Comparison };
  /** `a·b + c`, for a product that nothing else observes. */
  fma: unknown;
  select: unknown;
  cast: unknown;
  bitcast: unknown;
  cube: { part: CubePart };
  /** Combines its operand over `axes`, outermost first. */
  reduce: { fn: Combiner; axes: readonly Axis[] };
  /** Checks its operand, an index from data, against `size`, and gives the result to the variable `name`. */
  position: { name: string; size: Size } & CheckPurpose;
  /** (position, body): the body, in which the position's variable may be used. */
  lookup: unknown;
  /** The sum that the kernel's product has made for this point. */
  accumulator: unknown;
}

export type ExprKind = keyof Variants;

export type Expr<K extends ExprKind = ExprKind> = {
  [P in K]: Readonly<{ kind: P; dtype: DType; operands: readonly Expr[] } & Variants[P]>;
}[K];

export interface Store {
  readonly buffer: Buffer;
  readonly offset: Size;
  readonly value: Expr;
}

/** What every kind of kernel has. */
interface Nest {
  /** Outermost first. Their points are independent, unless the kind of kernel says otherwise. */
  readonly axes: readonly Axis[];
  /** It runs only if this is positive. */
  readonly provided?: Size;
  readonly store: Store;
}

/** Elementwise work, gathers and reductions. */
export interface MapKernel extends Nest {
  readonly kind: "map";
}

/** Running totals: each point stores the combination of the values up to its own, along one axis. */
export interface ScanKernel extends Nest {
  readonly kind: "scan";
  readonly along: string;
  readonly fn: Combiner;
}

/** Stores at offsets that come from data, so several points may meet. */
export interface ScatterKernel extends Nest {
  readonly kind: "scatter";
  /** The position that the store's offset uses. */
  readonly position: Expr<"position">;
  /** How the value joins the one in memory. With none it replaces that. */
  readonly combine: Combiner | undefined;
  /** An axis whose points must run in order, on one thread. */
  readonly serial?: string;
  /** On a CPU, other buffers that are updated with the same value, at the same offset. */
  readonly companions?: readonly Recipient[];
  /** On a GPU, nothing is stored where this is false. */
  readonly guard?: Expr;
  readonly offload?: Offload;
}

/** A buffer that a kernel stores its value in, and how. */
export interface Recipient {
  readonly buffer: Buffer;
  readonly combine?: Combiner;
}

/** Where a scatter that sums moves its totals, so that they do not drift. See offloads.ts. */
export interface Offload {
  /** The axis that numbers the updates. */
  readonly along: string;
  /** The element that takes the total, for the block that the current update is in. It is written, and not read. */
  readonly slot: Expr<"load">;
}

/** A sum of products, for which an `accumulator` expression stands. */
export interface Product {
  /** Loads, or weights that are widened from loads. */
  readonly operands: readonly Expr[];
  /** Summed, outermost first. */
  readonly axes: readonly Axis[];
  /** As in the `contract` primitive. */
  readonly mayQuantize?: boolean;
  readonly mayRound?: boolean;
  /** Set where each point of `axes` is a block of quantised weights. */
  readonly blocks?: QuantizedBlocks;
}

/**
 * The product's operands are then casts of the block's first activation, and of its first word of unsigned weights, which is made from one load. The next word
 * is a panel's width further on. quantized-blocks.ts has the picture and the words.
 */
export interface QuantizedBlocks {
  /** Of one weight, which is unsigned. */
  readonly bits: number;
  /** The terms in a block. They fill whole words. */
  readonly length: number;
  readonly scale: Expr;
  readonly zero: Expr;
  /** Where activations are rounded: their step, and -Σ q. */
  readonly rounded?: { readonly step: Expr; readonly negatedSum: Expr };
}

export const parametersOf = ({ scale, zero, rounded }: QuantizedBlocks): Expr[] =>
  rounded ? [scale, zero, rounded.step, rounded.negatedSum] : [scale, zero];

function mapParameters(blocks: QuantizedBlocks, image: (parameter: Expr) => Expr): QuantizedBlocks {
  const [scale, zero, step, negatedSum] = parametersOf(blocks).map(image);
  return { ...blocks, scale, zero, rounded: blocks.rounded && { step, negatedSum } };
}

/** A matrix product or a convolution, on a tiled template. The store's value is its epilogue. */
export interface ContractionKernel extends Nest {
  readonly kind: "contraction";
  readonly product: Product;
  /** Scheduling chooses it last, once the axes are final. Every kernel in a plan has one. */
  readonly tiling: Tiling | undefined;
}

/**
 * Stores the mean of the store's values along `keys`, weighted by the softmax of `score`. Its axes are [batch…, query,
 * column], less any of size 1, and are not merged.
 */
export interface AttentionKernel extends Nest {
  readonly kind: "attention";
  readonly keys: Axis;
  /** Of a query and a key, along one axis. */
  readonly product: Product;
  readonly score: Expr;
  readonly guard: SoftmaxGuard;
  /** Scheduling chooses it. */
  readonly tiling?: AttentionTiling;
}

/**
 * A softmax is NaN all along a row that is wholly -∞, which is that of a *blind* query, or that has a NaN or a +∞. This
 * says which of those rows have weights of 0 instead.
 */
export type SoftmaxGuard = "none" | "blind" | "all";

/** A step of an algorithm, on a CPU. Its axes are those of its first operand, and its store only names its buffer. */
export interface ProcedureKernel extends Nest {
  readonly kind: "procedure";
  readonly procedure: Procedure;
  /** A load of each one's first element, where it is stored row-major. One that is streamed is its element at `axes`. */
  readonly operands: readonly Expr[];
  readonly shapes: readonly (readonly Axis[])[];
}

export type Kernel = MapKernel | ScanKernel | ScatterKernel | ContractionKernel | AttentionKernel | ProcedureKernel;

export type KernelKind = Kernel["kind"];
export type KernelOf<K extends KernelKind> = Extract<Kernel, { kind: K }>;

/** A target's way with each kind of kernel. A table that lacks one does not compile. */
export type Templates<Machine, Result> = {
  readonly [K in KernelKind]: (kernel: KernelOf<K>, machine: Machine) => Result;
};

export function applyTemplate<Machine, Result>(
  templates: Templates<Machine, Result>,
  kernel: Kernel,
  machine: Machine,
): Result {
  return (templates[kernel.kind] as (kernel: Kernel, machine: Machine) => Result)(kernel, machine);
}

export const productOf = (kernel: Kernel): Product | undefined =>
  kernel.kind === "contraction" || kernel.kind === "attention" ? kernel.product : undefined;

/** The axes that number the terms of a kernel's product, with those inside a block of quantised weights. */
export function summedAxesOf(kernel: Kernel): readonly Axis[] {
  const { axes = [], blocks } = productOf(kernel) ?? {};
  return blocks ? [...axes, axis("term$", blocks.length)] : axes;
}

/** The axis whose points must run in order, if any. */
export const serialAxisOf = (kernel: Kernel): string | undefined =>
  kernel.kind === "scan" ? kernel.along : kernel.kind === "scatter" ? kernel.serial : undefined;

export function recipientsOf(kernel: Kernel): Recipient[] {
  const { buffer } = kernel.store;
  return kernel.kind === "scatter" ? [{ buffer, combine: kernel.combine }, ...(kernel.companions ?? [])] : [{ buffer }];
}

export const axisNamed = ({ axes }: Kernel, name: string): Axis =>
  present(
    axes.find((each) => each.name === name),
    name,
  );

/** Whether a GPU's threads can make a scatter's updates in any order. In 64 bits, only a sum of integers can. */
export const hasAtomicForm = ({ store: { buffer }, combine }: ScatterKernel): boolean =>
  bytesOf(buffer.dtype) <= 4 || (combine === "add" && !isFloat(buffer.dtype));

/**
 * Indices are in range only where their whole nest has a point, even those that mention only some of its axes. So a kernel
 * that does a part of the nest's work beforehand, over fewer axes, must not run when the others are empty.
 */
export function onBehalfOf<K extends Kernel>(nest: readonly Axis[], kernel: K): K {
  const isOwn = (size: Size): boolean => kernel.axes.some(({ extent }) => sz.same(extent, size));
  const doubtful = nest.flatMap((each) => (hasPoint(each) || isOwn(each.extent) ? [] : [each.extent]));
  if (doubtful.length === 0) return kernel;
  return { ...kernel, provided: doubtful.includes(0) ? 0 : doubtful.reduce(sz.min, kernel.provided ?? doubtful[0]) };
}

/** Every expression under the roots once, operands before their users. */
export function expressionsUnder(roots: readonly Expr[]): Expr[] {
  const seen = new Set<Expr>();
  const visit = (expr: Expr): void => {
    if (seen.has(expr)) return;
    expr.operands.forEach(visit);
    seen.add(expr);
  };
  roots.forEach(visit);
  return [...seen];
}

export const rootsOfProduct = ({ operands, blocks }: Product): readonly Expr[] =>
  blocks ? [...parametersOf(blocks), ...operands] : operands;

export function rootsOf(kernel: Kernel): Expr[] {
  const { value } = kernel.store;
  switch (kernel.kind) {
    case "map":
    case "scan":
      return [value];
    case "scatter":
      return [kernel.position, kernel.guard, value, kernel.offload?.slot].filter((root) => root !== undefined);
    case "contraction":
      return [...rootsOfProduct(kernel.product), value];
    case "attention":
      return [...kernel.product.operands, kernel.score, value];
    case "procedure":
      return [...kernel.operands, value];
  }
}

export const expressionsOf = (kernel: Kernel): Expr[] => expressionsUnder(rootsOf(kernel));

/** A kernel's index checks. A fault names one by its place here. */
export const positionsOf = (kernel: Kernel): Expr<"position">[] =>
  expressionsOf(kernel).filter((expr) => expr.kind === "position");

export const loadsUnder = (roots: readonly Expr[]): Expr<"load">[] =>
  expressionsUnder(roots).filter((expr) => expr.kind === "load");

/** The index expression that a node holds itself. */
export function indexOf(expr: Expr): Size | undefined {
  return expr.kind === "load" ? expr.offset : expr.kind === "index" ? expr.size : undefined;
}

export const indicesUnder = (roots: readonly Expr[]): Size[] =>
  expressionsUnder(roots)
    .map(indexOf)
    .filter((index) => index !== undefined);

export const indicesOf = (kernel: Kernel): Size[] => [kernel.store.offset, ...indicesUnder(rootsOf(kernel))];

/** Each loop nest: the kernel's own, its product's, its keys, and those of its reductions. */
export function nestsOf(kernel: Kernel): (readonly Axis[])[] {
  const nests = [kernel.axes];
  const product = productOf(kernel);
  if (product) nests.push(product.axes);
  if (kernel.kind === "attention") nests.push([kernel.keys]);
  if (kernel.kind === "procedure") nests.push(...kernel.shapes);
  for (const expr of expressionsOf(kernel)) if (expr.kind === "reduce") nests.push(expr.axes);
  return nests;
}

/** What a launch passes to a kernel, in order. */
export interface Signature {
  /** The one that is written comes first. Last come those of its offload and its companions. */
  readonly buffers: readonly Buffer[];
  readonly symbols: readonly string[];
}

export function signatureOf(kernel: Kernel): Signature {
  const expressions = expressionsOf(kernel);
  const buffers = new Set([kernel.store.buffer]);
  const symbols = new Set<string>();
  const note = (size: Size): void => {
    for (const { key, below } of sz.variablesOf(size)) if (below === undefined) symbols.add(key);
  };
  indicesOf(kernel).forEach(note);
  note(kernel.provided ?? 1);
  for (const nest of nestsOf(kernel)) for (const { extent } of nest) note(extent);
  for (const expr of expressions) {
    if (expr.kind === "position") note(expr.size);
    if (expr.kind === "load") buffers.add(expr.buffer);
  }
  for (const { buffer } of recipientsOf(kernel)) buffers.add(buffer);
  return { buffers: [...buffers], symbols: [...symbols] };
}

const freeNames = new WeakMap<Expr, ReadonlySet<string>>();

/** The variables that an expression's value depends on. The accumulator depends on every axis, so it is marked `*`. */
export function freeIn(expr: Expr): ReadonlySet<string> {
  const known = freeNames.get(expr);
  if (known) return known;
  const names = new Set(expr.kind === "accumulator" ? ["*"] : sz.namesOf(indexOf(expr) ?? 0));
  for (const operand of expr.operands) for (const name of freeIn(operand)) names.add(name);
  for (const name of boundBy(expr)) names.delete(name);
  freeNames.set(expr, names);
  return names;
}

export function boundBy(expr: Expr): string[] {
  if (expr.kind === "reduce") return expr.axes.map(({ name }) => name);
  return expr.kind === "lookup" ? [(expr.operands[0] as Expr<"position">).name] : [];
}

export function dependsOn(expr: Expr, name: string): boolean {
  const free = freeIn(expr);
  return free.has(name) || free.has("*");
}

/** Rebuilds expressions from the leaves up, keeping what is shared shared. */
export function mapUnder(roots: readonly Expr[], transform: (expr: Expr, original: Expr) => Expr): Expr[] {
  const mapped = new Map<Expr, Expr>();
  const image = (expr: Expr): Expr => mapped.get(expr) as Expr;
  for (const expr of expressionsUnder(roots)) {
    const changed = expr.operands.some((operand) => image(operand) !== operand);
    mapped.set(expr, transform(changed ? { ...expr, operands: expr.operands.map(image) } : expr, expr));
  }
  return roots.map(image);
}

export function mapExpressions<K extends Kernel>(kernel: K, transform: (expr: Expr) => Expr): K {
  const roots = rootsOf(kernel);
  const images = mapUnder(roots, transform);
  return withRoots(kernel, (root) => images[roots.indexOf(root)] as typeof root) as K;
}

function withRoots(kernel: Kernel, image: <E extends Expr>(root: E) => E): Kernel {
  const store = { ...kernel.store, value: image(kernel.store.value) };
  const mapped = (product: Product): Product => ({
    ...product,
    operands: product.operands.map(image),
    blocks: product.blocks && mapParameters(product.blocks, image),
  });
  switch (kernel.kind) {
    case "map":
    case "scan":
      return { ...kernel, store };
    case "scatter": {
      const offload = kernel.offload && { ...kernel.offload, slot: image(kernel.offload.slot) };
      return {
        ...kernel,
        store,
        position: image(kernel.position),
        guard: kernel.guard && image(kernel.guard),
        offload,
      };
    }
    case "contraction":
      return { ...kernel, store, product: mapped(kernel.product) };
    case "attention":
      return { ...kernel, store, product: mapped(kernel.product), score: image(kernel.score) };
    case "procedure":
      return { ...kernel, store, operands: kernel.operands.map(image) };
  }
}

/** Replaces a kernel's accumulator by a plain reduction of these products. */
export function withReduction(kernel: ContractionKernel, { operands, axes }: Product): MapKernel {
  const map: MapKernel = { kind: "map", axes: kernel.axes, provided: kernel.provided, store: kernel.store };
  return mapExpressions(map, (expr) => {
    if (expr.kind !== "accumulator") return expr;
    const term: Expr = { kind: "binary", fn: "mul", dtype: expr.dtype, operands };
    return axes.length === 0 ? term : { kind: "reduce", fn: "add", axes, dtype: expr.dtype, operands: [term] };
  });
}

/** Puts an index in the place of a variable. */
export function substituteIn(roots: readonly Expr[], name: string, index: Size): Expr[] {
  const replace = (size: Size): Size => sz.substitute(size, ({ key }) => (key === name ? index : undefined));
  return mapUnder(roots, (expr) => {
    if (expr.kind === "load") return { ...expr, offset: replace(expr.offset) };
    return expr.kind === "index" ? { ...expr, size: replace(expr.size) } : expr;
  });
}

/** For each of a product's two operands, the axes that it alone moves with: a matrix product's rows and columns. */
export const sidesOf = (axes: readonly Axis[], operands: readonly Expr[]): Axis[][] =>
  operands.map((operand, side) =>
    axes.filter(({ name }) => dependsOn(operand, name) && !dependsOn(operands[1 - side], name)),
  );
