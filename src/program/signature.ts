/** Holds a call against what a program declares of its inputs. */

import { TensorkilnError } from "../error.ts";
import { formatDeclared } from "../formats/source-text.ts";
import type { DType } from "../graph/dtype.ts";
import type { Size } from "../graph/size.ts";
import type { SourceValue } from "../graph/source.ts";

const quoted = (names: readonly string[]): string => names.map((name) => JSON.stringify(name)).join(", ") || "none";

/** The arguments in the order of `inputs`. `ignoreExtra` lets through names that are no input, as ONNX Runtime does. */
export function inOrder<T>(
  inputs: readonly SourceValue[],
  feeds: Readonly<Record<string, T>>,
  ignoreExtra = false,
): T[] {
  if (typeof feeds !== "object" || feeds === null || Array.isArray(feeds)) {
    const names = quoted(inputs.map(({ name }) => name));
    throw new TensorkilnError("argument", `the inputs must be an object of tensors by name: ${names}`);
  }
  const args = inputs.map(({ name }) => feeds[name]);
  const complete = args.every((arg) => arg !== undefined);
  if (complete && (ignoreExtra || Object.keys(feeds).length <= inputs.length)) return args;
  const missing = inputs.filter((_, i) => args[i] === undefined).map(({ name }) => name);
  throw misnamed(inputs, Object.keys(feeds), missing);
}

/** The error for names that were given and are no inputs, and for inputs that are missing. */
export function misnamed(
  inputs: readonly SourceValue[],
  given: readonly string[],
  missing: readonly string[] = [],
): TensorkilnError {
  const names = inputs.map(({ name }) => name);
  const unknown = given.filter((name) => !names.includes(name));
  const problems = [
    ...(unknown.length > 0 ? [`there is no input named ${quoted(unknown)}`] : []),
    ...(missing.length === 1 ? [`input ${quoted(missing)} is missing`] : []),
    ...(missing.length > 1 ? [`inputs ${quoted(missing)} are missing`] : []),
  ];
  return new TensorkilnError("argument", `${problems.join(", and ")}; the inputs are ${quoted(names)}`);
}

/** A size that is symbolic, as under `jit`, is left for the program's own operations to check. */
export function checkArgument(input: SourceValue, dtype: DType | "string", shape: readonly Size[]): void {
  const wrongDType = input.dtype !== undefined && input.dtype !== dtype;
  if (!wrongDType && fits(input.shape, shape)) return;
  const sizes = shape.map((size) => (typeof size === "number" ? size : size.key));
  const given = formatDeclared(dtype === "string" ? { ...input, shape: sizes } : { dtype, shape: sizes });
  const code = wrongDType ? "dtype" : "shape";
  throw new TensorkilnError(
    code,
    `input "${input.name}" has the wrong ${code}: expected ${formatDeclared(input)}, got ${given}`,
  );
}

function fits(declared: SourceValue["shape"], shape: readonly Size[]): boolean {
  if (declared === undefined) return true;
  // Clients of ONNX Runtime pass a scalar as a list of one, and it lets them.
  if (declared.length === 0) return shape.every((size) => size === 1);
  const agrees = (size: Size, axis: number): boolean =>
    typeof declared[axis] !== "number" || typeof size !== "number" || declared[axis] === size;
  return declared.length === shape.length && shape.every(agrees);
}

/**
 * A shape for each input, from those of some. A named axis takes its size from a given shape that has it. Any other
 * open axis has size `fallback`, or without one is an error.
 */
export function completeShapes(
  inputs: readonly SourceValue[],
  given: ReadonlyMap<string, readonly number[]>,
  fallback?: number,
): (readonly number[])[] {
  if ([...given.keys()].some((name) => !inputs.some((input) => input.name === name))) {
    throw misnamed(inputs, [...given.keys()]);
  }
  const named = new Map<unknown, number | undefined>();
  for (const { name, shape = [] } of inputs.filter((input) => given.has(input.name))) {
    for (const [axis, size] of shape.entries()) if (typeof size === "string") named.set(size, given.get(name)?.[axis]);
  }
  return inputs.map((input) => {
    const shape =
      given.get(input.name) ??
      input.shape?.map((size) => (typeof size === "number" ? size : (named.get(size) ?? fallback)));
    if (shape?.every((size) => size !== undefined)) return shape as readonly number[];
    throw new TensorkilnError("argument", `give the shape of input "${input.name}", which is ${formatDeclared(input)}`);
  });
}
