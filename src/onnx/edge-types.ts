/** The types that a model's inputs and outputs can have. */

import { DTYPES, type DType } from "../graph/dtype.ts";
import type { SourceValue } from "../graph/source.ts";

export type ElementType = DType | "string";

export type EdgeType =
  /** The element type is undefined where the model does not say. */
  | { readonly kind: "tensor"; readonly element: ElementType | undefined }
  | { readonly kind: "sequence" | "optional"; readonly content: EdgeType }
  | { readonly kind: "map"; readonly key: ElementType; readonly value: ElementType };

/** Undefined for a type that is not supported. */
export const edgeTypeOf = ({ dtype, foreign }: SourceValue): EdgeType | undefined =>
  foreign === undefined ? { kind: "tensor", element: dtype } : fromWords(foreign);

const elementNamed = (name: string | undefined): ElementType | undefined =>
  name === "string" ? name : DTYPES.find((dtype) => dtype === name);

/** The words are those that `model.ts` writes. */
function fromWords(words: string): EdgeType | undefined {
  if (words === "anything" || words === "undefined tensor") return { kind: "tensor", element: undefined };
  const [, container, rest] = /^(sequence(?= of)|optional)(?: of)? (.{1,200})$/.exec(words) ?? [];
  if (container === "sequence" || container === "optional") {
    const content = fromWords(rest);
    return content && { kind: container, content };
  }
  const [, key, element] = /^(?:map from (\w+) to )?(\w+) tensor$/.exec(words) ?? [];
  const [keyType, value] = [key, element].map(elementNamed);
  if (value === undefined || key === undefined) return value && { kind: "tensor", element: value };
  return keyType && { kind: "map", key: keyType, value };
}
