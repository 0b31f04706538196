/** Checks the arguments that are no tensors. An option that is misspelt or misplaced would give a wrong answer in silence. */

import { TensorkilnError } from "../error.ts";
import { isRecord } from "../formats/bytes.ts";
import { isPlainObject, spell } from "./plain-data.ts";

/** What `typeof` gives, or a choice of strings, or "any" for an option that is checked where it is used. */
type Kind = "number" | "integer" | "boolean" | "any" | readonly string[];

export type OptionKinds<Options> = { readonly [Name in keyof Options]-?: Kind };

/**
 * With `kinds`, any other option is refused. Without, it is let through, as suits the options of ONNX Runtime's API, most
 * of which are for other back ends.
 */
export function optionsOf<Options extends object>(
  operation: string,
  given: Options | undefined,
  kinds?: OptionKinds<NoInfer<Options>>,
): Partial<Options> {
  if (given === undefined) return {};
  const known = (): string => Object.keys(kinds ?? {}).join(", ");
  if (!(kinds ? isPlainObject(given) : isRecord(given))) {
    const wanted = kinds ? `{ ${known()} }` : "an object";
    throw new TensorkilnError("argument", `${operation}: the options must be ${wanted}, not ${spell(given)}`);
  }
  if (kinds === undefined) return given;
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(kinds, name)) {
      throw new TensorkilnError("argument", `${operation}: there is no option "${name}"; the options are ${known()}`);
    }
    requireKind(operation, name, value, kinds[name as keyof Options]);
  }
  return given;
}

/** `undefined` stands for the default, so it is of every kind. */
export function requireKind(operation: string, name: string, value: unknown, kind: Kind): void {
  if (value === undefined || kind === "any") return;
  if (kind === "integer" && Number.isSafeInteger(value)) return;
  if (typeof kind === "string" ? typeof value === kind : kind.includes(value as string)) return;
  const wanted =
    kind === "integer" ? "a whole number" : typeof kind === "string" ? `a ${kind}` : `one of ${kind.join(", ")}`;
  throw new TensorkilnError("argument", `${operation}: ${name} must be ${wanted}, not ${spell(value)}`);
}

/**
 * Refuses arguments beyond a function's last, such as the `{ alpha: 2 }` of another library's `add`. The position and
 * the list that `map` and `reduce` pass to their callbacks are let through.
 */
export function requireNoMore(operation: string, extra: readonly unknown[]): void {
  const isCallback = extra.length === 2 && typeof extra[0] === "number" && Array.isArray(extra[1]);
  const surplus = isCallback ? undefined : extra.find((argument) => argument !== undefined);
  if (surplus === undefined) return;
  const problem = isPlainObject(surplus) ? "it has no options" : "it has no more arguments";
  throw new TensorkilnError("argument", `${operation}: ${problem}, and cannot take ${spell(surplus)}`);
}

export function requireFunction(operation: string, role: string, value: unknown): void {
  if (typeof value === "function") return;
  throw new TensorkilnError("argument", `${operation}: ${role} must be a function, not ${spell(value)}`);
}
