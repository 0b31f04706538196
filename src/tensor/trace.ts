/** Traces a function with named inputs and outputs into a source graph, which a `Program` can run, save and compare. */

import { TensorkilnError } from "../error.ts";
import { Builder } from "../graph/builder.ts";
import type { DType } from "../graph/dtype.ts";
import { Facts } from "../graph/facts.ts";
import type { SourceGraph } from "../graph/source.ts";
import { inOwnNames } from "../graph/symbol-names.ts";
import { optionsOf, requireFunction } from "./arguments.ts";
import { traceLambda } from "./lambda.ts";
import { checkDType } from "./literal.ts";
import { isPlainObject, spell } from "./plain-data.ts";
import { isTensor, type Tensor } from "./tensor.ts";
import { encodeGraph } from "./traced/encode.ts";
import { type DeclaredInput, inputTypes } from "./traced/format.ts";
import { flatten } from "./trees/flatten.ts";

export interface TensorSpec {
  /** float32 by default. */
  readonly dtype?: DType;
  /** A number fixes an axis. Axes with one name have one size, which each call may choose, as it may for `null`. */
  readonly shape: readonly (number | string | null)[];
}

export function traceSource<Name extends string>(
  f: (inputs: Record<Name, Tensor>) => Readonly<Record<string, Tensor>>,
  specs: Readonly<Record<Name, TensorSpec>>,
): SourceGraph {
  requireFunction("trace", "the first argument", f);
  if (!isPlainObject(specs))
    throw new TensorkilnError("argument", "trace: give the inputs as { name: { dtype, shape } }");
  const inputs = Object.entries<TensorSpec>(specs).map(([name, spec]) => readSpec(name, spec));
  const parameters = inputTypes(inputs);

  let outputNames: string[] = [];
  const apply = (tensors: readonly Tensor[]): ReturnType<typeof f> => {
    try {
      return f(Object.fromEntries(inputs.map(({ name }, i) => [name, tensors[i]])) as Record<Name, Tensor>);
    } catch (error) {
      if (error instanceof TensorkilnError) error.message = inOwnNames(error.message, inputs);
      throw error;
    }
  };
  const { lambda } = traceLambda(
    { operation: "trace", device: undefined, facts: new Facts(), parameters },
    (tensors) => {
      const result = apply(tensors);
      if (result instanceof Promise) return result;
      if (!isPlainObject(result) || !Object.values(result).every(isTensor) || Object.hasOwn(result, "")) {
        const problem = `the function must return { name: tensor }, not ${flatten("trace", "result", result)[1]}`;
        throw new TensorkilnError("argument", `trace: ${problem}`);
      }
      outputNames = Object.keys(result);
      return Object.values(result);
    },
  );
  // A builder with facts of its own numbers its symbols alike in every process.
  const g = new Builder();
  const args = parameters.map((type) => g.input(type));
  return encodeGraph(g.finish(lambda.inline(g, args)), inputs, outputNames);
}

function readSpec(name: string, spec: TensorSpec): DeclaredInput {
  // A tensor, or one of a program's `inputs`, may stand for its type.
  if (isPlainObject(spec))
    optionsOf<object>(`trace: input "${name}"`, spec, { name: "any", dtype: "any", shape: "any" });
  const { dtype = "float32", shape } = spec ?? {};
  const isSize = (size: unknown): boolean =>
    size === null || (typeof size === "string" ? size !== "" : Number.isSafeInteger(size) && (size as number) >= 0);
  if (name === "") throw new TensorkilnError("argument", "trace: an input needs a name");
  if (Array.isArray(shape) && shape.every(isSize))
    return { name, dtype: checkDType("trace", dtype), shape: [...shape] };
  throw new TensorkilnError("shape", `trace: the shape of "${name}" must list sizes and names, not ${spell(shape)}`);
}
