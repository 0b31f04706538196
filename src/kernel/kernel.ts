/**
 * The kernel AST: for each point of a loop nest, one value is computed and stored.
 *
 * No layout appears here. Broadcasts, transposes, slices and windows have become arithmetic in the offsets of loads.
 * Expressions form a DAG, and one that is reached twice is computed once.
 */

import type { CubePart } from "../graph/cube.ts";
import type { Scalar } from "../graph/data.ts";
import { bytesOf, type DType, isFloat } from "../graph/dtype.ts";
import type { BinaryFunction, Combiner, Comparison, UnaryFunction } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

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
}

export const axis = (name: string, extent: Size): Axis => ({ name, extent, index: sz.index(name, extent) });

export const hasPoint = ({ extent }: Axis): boolean => sz.provesNonNegative(sz.sub(extent, 1));

interface Variants {
  constant: { value: Scalar };
  /** An index or size, converted to the expression's dtype. */
  index: { size: Size };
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
  position: { name: string; size: Size; operation: string };
  /** (position, body): the body, in which the position's variable may be used. */
  lookup: unknown;
  /**
   * (score, value): the mean of the values along `axes`, which is one axis, weighted by the softmax of the scores. The
   * kernel's contraction is summed for each score. Such a kernel's axes are neither split nor merged.
   */
  attend: { axes: readonly Axis[] };
  /** The sum that the kernel's contraction has made for this point. */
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
  /** For a scatter: the position that `offset` uses, and how the value joins the one in memory. */
  readonly position?: Expr;
  readonly combine?: Combiner;
  /** On a CPU, other buffers that a scatter updates with the same value, at the same offset. */
  readonly companions?: readonly Pick<Store, "buffer" | "combine">[];
  /** Nothing is stored where this is false. */
  readonly guard?: Expr;
  readonly offload?: Offload;
}

/** Where a scatter that sums moves its totals, so that they do not drift. See offloads.ts. */
export interface Offload {
  /** The axis that numbers the updates. It is neither split nor merged. */
  readonly along: string;
  /** The element that takes the total, for the block that the current update is in. It is written, and not read. */
  readonly slot: Expr<"load">;
}

/** Whether a GPU's threads can make a scatter's updates in any order. In 64 bits, only a sum of integers can. */
export const hasAtomicForm = ({ buffer: { dtype }, combine }: Store): boolean =>
  bytesOf(dtype) <= 4 || (combine === "add" && !isFloat(dtype));

/** A sum of products that runs on a tiled template. The store's value is its epilogue. */
export interface Product {
  /** Loads, or weights that are widened from loads. */
  readonly operands: readonly Expr[];
  /** Summed, outermost first. */
  readonly axes: readonly Axis[];
}

/** A product that has been fitted to a CPU. Each operand ignores `columns` or is contiguous along it in a panel. */
export interface Contraction extends Product {
  /**
   * The terms of the sum in one lane. With several, each operand is a cast of a narrow load, and stands for that element
   * and the next ones, and the first operand is the one that ignores `columns`.
   */
  readonly group: 1 | 2 | 4;
  /** For each operand, whether whole vectors may be read past the last column. */
  readonly padded: readonly boolean[];
  /** The kernel's axis along vectors, cut into panels of `vectors` vectors. */
  readonly columns: Axis;
  readonly vectors: number;
  /** The kernel's axis along which one tile of accumulators reuses its loads. */
  readonly rows: Axis | undefined;
}

export const isFitted = (product: Product | undefined): product is Contraction =>
  product !== undefined && "columns" in product;

export interface Kernel {
  /** Outermost first. Their points are independent, except along `serial`. */
  readonly axes: readonly Axis[];
  /** An axis whose points must run in order, on one thread. */
  readonly serial?: string;
  /** Each point stores the combination of the values up to its own, along `serial`. */
  readonly running?: Combiner;
  /** It runs only if this is positive. */
  readonly provided?: Size;
  readonly store: Store;
  readonly contraction?: Product;
}

/**
 * Indices are in range only where their whole nest has a point, even those that mention only some of its axes. So a kernel
 * that does a part of the nest's work beforehand, over fewer axes, must not run when the others are empty.
 */
export function onBehalfOf(nest: readonly Axis[], kernel: Kernel): Kernel {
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

export function rootsOf({ store, contraction }: Kernel): Expr[] {
  const roots = contraction ? [...contraction.operands] : [];
  if (store.position) roots.push(store.position);
  if (store.guard) roots.push(store.guard);
  roots.push(store.value);
  if (store.offload) roots.push(store.offload.slot);
  return roots;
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

/** Each loop nest: the kernel's own, its contraction's, and those of its reductions. */
export function nestsOf(kernel: Kernel): (readonly Axis[])[] {
  const reductions = expressionsOf(kernel)
    .filter((expr) => expr.kind === "reduce" || expr.kind === "attend")
    .map(({ axes }) => axes);
  return [kernel.axes, ...(kernel.contraction ? [kernel.contraction.axes] : []), ...reductions];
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
  if (kernel.store.companions) for (const { buffer } of kernel.store.companions) buffers.add(buffer);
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
  if (expr.kind === "reduce" || expr.kind === "attend") return expr.axes.map(({ name }) => name);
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

export function mapExpressions(kernel: Kernel, transform: (expr: Expr) => Expr): Kernel {
  const { store, contraction } = kernel;
  const roots = mapUnder(rootsOf(kernel), transform);
  const offload = store.offload && { ...store.offload, slot: roots.pop() as Expr<"load"> };
  const [value, guard, position] = [roots.pop() as Expr, store.guard && roots.pop(), store.position && roots.pop()];
  return {
    ...kernel,
    store: { ...store, value, guard, position, offload },
    contraction: contraction && { ...contraction, operands: roots },
  };
}

/** Replaces a kernel's accumulator by a plain reduction of its products. */
export function withReduction(kernel: Kernel, { operands, axes }: Product): Kernel {
  return mapExpressions({ ...kernel, contraction: undefined }, (expr) => {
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
