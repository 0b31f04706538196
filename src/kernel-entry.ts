/** The `tensorkiln/kernel` entry. */

import "./tensor/methods.ts";

export { constant, load, type View } from "./tensor/custom/load.ts";
export {
  type BinaryName,
  binary,
  cast,
  id,
  type Layout,
  layout,
  type ReductionName,
  reduce,
  select,
  type UnaryName,
  unary,
} from "./tensor/custom/operations.ts";
export { apply, compare, equals, format, hash, type KernelValue } from "./tensor/custom/value.ts";
