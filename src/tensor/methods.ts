/** Makes a method of each function that takes a tensor first: `x.sum(1)` is `tk.sum(x, 1)`. */

import * as functions from "./functions/index.ts";
import { Tensor } from "./tensor.ts";

/** Those whose first argument is something else. */
const NOT_METHODS = [
  "tensor",
  "full",
  "zeros",
  "ones",
  "arange",
  "linspace",
  "eye",
  "concat",
  "stack",
  "einsum",
] as const;

type Functions = typeof functions;

/** Mapping over the keys themselves keeps each function's comment for its method. */
export type TensorMethods = {
  readonly [Name in keyof Functions as Exclude<Name, (typeof NOT_METHODS)[number]>]: Functions[Name] extends (
    x: Tensor,
    ...rest: infer Rest
  ) => infer Result
    ? (...rest: Rest) => Result
    : never;
};

for (const [name, definition] of Object.entries(functions)) {
  if ((NOT_METHODS as readonly string[]).includes(name)) continue;
  const call = definition as (x: Tensor, ...rest: unknown[]) => unknown;
  const method = function (this: Tensor, ...rest: unknown[]): unknown {
    return call(this, ...rest);
  };
  Object.defineProperty(Tensor.prototype, name, { value: method, writable: true, configurable: true });
}
