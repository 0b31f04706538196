/** What `explain` says of a program's kernels. */

import { isKernel, leavesOf } from "../backends/reference/kernels.ts";
import { bytesOf } from "../graph/dtype.ts";
import { type Graph, isKind, type Node } from "../graph/graph.ts";
import { nameOfOp } from "../graph/print.ts";
import type { Bindings, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { findLifetimes, layOutArena } from "../image/arena.ts";
import { allSteps, launchesOf } from "../image/plan.ts";
import { type Kernel, summedAxesOf } from "../kernel/kernel.ts";
import { nameKernel } from "../kernel/print.ts";
import { pointsOf } from "../kernel/strides.ts";
import type { Launch, Plan } from "../schedule/plan.ts";
import { type Operators, operatorsAmong, type Sources, sourcesOf } from "../schedule/sources.ts";

export interface Explanation {
  /** The kernel launches of one run, in order. A loop's body is listed once. */
  readonly kernels: readonly KernelReport[];
  /** The operations that run in TypeScript. */
  readonly routines: readonly string[];
  /** The memory that intermediate values share, without those whose size depends on data. */
  readonly arenaBytes: number;
}

export interface KernelReport {
  readonly name: string;
  /** The sizes of the axes that it loops over. One that depends on data is given as its formula. */
  readonly shape: readonly (number | string)[];
  /** The multiplications and additions of its contraction, or 0. */
  readonly flops: number;
  /** The size of the buffers that it reads and writes. */
  readonly bytes: number;
  /** The operators of its `nodes`, each once. */
  readonly operators: readonly string[];
  /** The names of the model's nodes whose work it does, operands first. A traced function's nodes have none. */
  readonly nodes: readonly string[];
  /** The names of the weights that it reads. */
  readonly weights: readonly string[];
}

export const explainPlan = (plan: Plan, bindings: Bindings, operators: Operators): Explanation => ({
  kernels: launchesOf(plan).map((launch) => ({
    ...reportLaunch(launch, bindings),
    ...sourcesOf(launch, plan, operators),
  })),
  routines: allSteps(plan.steps).flatMap((step) => (step.kind === "routine" ? step.routine.name : [])),
  arenaBytes: layOutArena(findLifetimes(plan), bindings).bytes,
});

/** For the interpreter, which has no plan. */
export function explainGraph(graph: Graph, bindings: Bindings, operators: Operators): Explanation {
  const leaves = leavesOf(graph);
  return {
    kernels: leaves.filter(isKernel).map((node) => reportNode(node, bindings, operators)),
    routines: leaves.flatMap((node) => (isKind(node, "routine") ? node.op.routine.name : [])),
    arenaBytes: 0,
  };
}

function multiplyAddsOf(kernel: Kernel): Size {
  if (kernel.kind === "contraction") return pointsOf([...kernel.axes, ...summedAxesOf(kernel)]);
  if (kernel.kind !== "attention") return 0;
  const { axes, keys, product } = kernel;
  return sz.add(pointsOf([...axes.slice(0, -1), keys, ...product.axes]), pointsOf([...axes, keys]));
}

function reportLaunch(launch: Launch, bindings: Bindings): Omit<KernelReport, keyof Sources> {
  const { kernel, buffers } = launch;
  const resolve = (size: Size): Size => sz.substitute(size, ({ key }) => bindings.get(key));
  const known = (size: Size): number => (typeof size === "number" ? size : 0);
  const summed = [...(kernel.kind === "attention" ? [kernel.keys] : []), ...summedAxesOf(kernel)];
  const shape = [...kernel.axes, ...summed].map(({ extent }) => resolve(extent));
  return {
    name: nameKernel(kernel),
    shape: shape.map((size) => (typeof size === "number" ? size : size.key)),
    flops: 2 * known(resolve(multiplyAddsOf(kernel))),
    bytes: buffers.reduce((total, { dtype, length }) => total + bytesOf(dtype) * known(resolve(length)), 0),
  };
}

function reportNode(node: Node, bindings: Bindings, operators: Operators): KernelReport {
  const resolve = (size: Size): Size => sz.substitute(size, ({ key }) => bindings.get(key));
  const known = (size: Size): number => (typeof size === "number" ? size : 0);
  const [a] = node.inputs;
  const summed = isKind(node, "contract") ? a.shape.filter((_, axis) => node.op.left[axis] >= node.op.rank) : [];
  const shape = [...(isKind(node, "reduce") ? a : node.outputs[0]).shape, ...summed].map(resolve);
  const buffers = [...node.inputs, ...node.outputs].map((x) => sz.product([bytesOf(x.dtype), ...x.shape]));
  return {
    name: nameOfOp(node.op),
    shape: shape.map((size) => (typeof size === "number" ? size : size.key)),
    flops: isKind(node, "contract") ? 2 * known(sz.product(shape)) : 0,
    bytes: buffers.reduce<number>((total, bytes) => total + known(resolve(bytes)), 0),
    operators: operatorsAmong([node.source], operators),
    nodes: node.source === "" ? [] : [node.source],
    weights: node.inputs.flatMap((input) => (isKind(input.node, "constant") && input.node.source) || []),
  };
}
