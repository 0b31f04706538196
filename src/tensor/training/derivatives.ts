/** Whole matrices of derivatives, and trading time for the memory of a gradient. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf, requireFunction, requireNoMore } from "../arguments.ts";
import { eye } from "../functions/creation.ts";
import { type Closure, traceLambda } from "../lambda.ts";
import { liftMany } from "../lift.ts";
import { deviceAmong } from "../operands.ts";
import type { SizeLike } from "../size.ts";
import { isTensor, type Tensor } from "../tensor.ts";
import { type Gradient, grad, vjp, vmap } from "../transforms.ts";
import { flatten } from "../trees/flatten.ts";
import { mapTensors } from "../trees/matching.ts";

export interface JacobianOptions {
  /** The argument to differentiate by: 0 by default. */
  readonly argnums?: number;
}

/** For a function that gives one tensor. Each tensor of the argument becomes one with the result's axes, and then its own. */
export function jacobian<Args extends unknown[], const Options extends JacobianOptions = object>(
  f: (...args: Args) => Tensor,
  options?: Options,
): (...args: Args) => Gradient<Args, Options> {
  requireFunction("jacobian", "the first argument", f);
  const { argnums = 0 } = optionsOf<JacobianOptions>("jacobian", options, { argnums: "integer" });
  return (...args) => {
    const [y, pullback] = vjp((x) => f(...(args.with(argnums, x) as Args)), args[argnums]);
    if (!isTensor(y)) throw new TensorkilnError("argument", "jacobian: the function must return one tensor");
    const sizesOf = (x: Tensor): SizeLike[] => Array.from({ length: x.ndim }, (_, axis) => x.size(axis));
    const count = y.flatten().size(0);
    const basis = eye(count, { dtype: y.dtype, device: y.device }).reshape([count, ...sizesOf(y)]);
    const rows = vmap((row: Tensor) => pullback(row)[0])(basis);
    return mapTensors((x) => x.reshape([...sizesOf(y), ...sizesOf(x).slice(1)]), rows) as Gradient<Args, Options>;
  };
}

/** For a function of a tensor that gives a scalar. The result has the tensor's axes twice. */
export function hessian<Args extends unknown[]>(
  f: (...args: Args) => Tensor,
  options?: JacobianOptions,
): (...args: Args) => Tensor {
  const { argnums = 0 } = optionsOf("hessian", options, { argnums: "integer" });
  const gradient = grad(f, { argnums });
  const ofTensor = (...args: Args): Tensor => {
    const result = gradient(...args);
    if (isTensor(result)) return result;
    throw new TensorkilnError("argument", "hessian: the argument must be one tensor");
  };
  return jacobian(ofTensor, { argnums }) as (...args: Args) => Tensor;
}

// A loop's gradient keeps nothing of its body, and runs that again.
const rematStep = liftMany("remat", (g: Builder, f: Closure) =>
  g
    .loop({ limit: 1, state: [] }, () => ({ state: [], emitted: f.call(g, []) }))
    .collected.map((rows) => ops.squeeze(g, rows, 0)),
);

/** The same function, whose gradient computes its intermediate values again, and so need not keep them. */
export function remat<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  ...extra: []
): (...args: Args) => Result {
  requireNoMore("remat", extra);
  requireFunction("remat", "the first argument", f);
  return (...args) => {
    const device = deviceAmong("remat", flatten("remat", "arguments", args)[0]);
    const { lambda, structure } = traceLambda({ operation: "remat", device, parameters: [] }, () => f(...args));
    return structure.fill(rematStep(lambda));
  };
}
