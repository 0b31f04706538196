/** The functions that are being traced right now. Tracing is synchronous, so they form a stack. */

import { TensorkilnError } from "../error.ts";
import { Facts } from "../graph/facts.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Device } from "../runtime/device.ts";
import { defaultDevice } from "./defaults.ts";

export interface Scope {
  /** What traces the function: `jit`, `grad`, `loop` and so on. */
  readonly operation: string;
  /** Shared with the scopes around it, like the two fields after it. */
  readonly facts: Facts;
  /** Undefined under `trace`, whose program is for any device. */
  readonly device: Device | undefined;
  readonly outermostStart: number;
  /** Expressions from this serial number on were made inside it. */
  readonly start: number;
  readonly depth: number;
}

const stack: Scope[] = [];

let nextSerial = 0;

/** Numbers a new expression, by which a scope can tell whether it was made inside. */
export const takeSerial = (): number => nextSerial++;

export const currentScope = (): Scope | undefined => stack.at(-1);

/** The device of a new tensor that has no operand to take one from. */
export const currentDevice = (): Device => currentScope()?.device ?? defaultDevice();

/** With `facts`, the scope starts a graph of its own even inside another. */
export function inScope<Result>(
  { operation, device, facts }: { operation: string; device: Device | undefined; facts?: Facts },
  body: (scope: Scope) => Result,
): Result {
  const start = nextSerial;
  const around = (facts ? undefined : currentScope()) ?? { facts: facts ?? new Facts(), device, outermostStart: start };
  // Spelt out, because V8 makes a new hidden class each time that fields are added to a spread object.
  const scope = {
    operation,
    facts: around.facts,
    device: around.device,
    outermostStart: around.outermostStart,
    start,
    depth: stack.length,
  };
  stack.push(scope);
  try {
    return body(scope);
  } finally {
    stack.pop();
  }
}

export function requireOpen(operation: string, scope: Scope): void {
  if (stack[scope.depth] === scope && scope.facts === currentScope()?.facts) return;
  const message = `${operation}: this tensor was traced by ${scope.operation}, and is used outside that function`;
  throw new TensorkilnError("argument", `${message}. Return it from the function instead`);
}

/** A traced size as a number. Under `jit` that adds a guard, so another size traces again. */
export function concreteSize(operation: string, size: Size, scope: Scope | undefined): number {
  if (typeof size === "number") return size;
  if (scope) requireOpen(operation, scope);
  const value = scope?.facts.concrete(size);
  if (value !== undefined) return value;
  const problem = `the size ${sz.keyOf(size)} is not known until the program runs`;
  throw new TensorkilnError(
    "shape",
    `${operation}: ${problem}. Use x.size(axis), which is accepted wherever a size is`,
  );
}

/** A shape for printing: as it is in the call being traced, where that is known. It adds no guard. */
export const asSeen = (shape: readonly Size[], scope: Scope | undefined): Size[] =>
  shape.map((size) => scope?.facts.hint(size) ?? size);
