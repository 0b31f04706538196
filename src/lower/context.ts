/** What is in scope while a kernel's body is lowered, on any target: its variables, and the values computed so far. */

import { present } from "../error.ts";
import type { Size } from "../graph/size.ts";
import { dependsOn, type Expr, type Kernel, positionsOf } from "../kernel/kernel.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { Value } from "../ssa/ssa.ts";
import { type Lookup, lowerSize } from "./sizes.ts";

/** Vectors run along the axis `name`. With a `count`, only that many lanes are within it. */
export interface Lanes {
  readonly name: string;
  readonly count?: Value;
}

interface Scope {
  /** The axis that this scope gives a value. */
  readonly name: string | undefined;
  readonly variables: Map<string, Value>;
  readonly values: Map<Expr, Value>;
  readonly lanes: Lanes | undefined;
}

export abstract class Context {
  readonly b: SsaBuilder;
  readonly positions: readonly Expr[];
  /** What the kernel's `accumulator` stands for. */
  accumulator: (() => Value) | undefined;
  protected readonly scopes: Scope[] = [{ name: undefined, variables: new Map(), values: new Map(), lanes: undefined }];

  constructor(b: SsaBuilder, kernel: Kernel) {
    this.b = b;
    this.positions = positionsOf(kernel);
  }

  /** The value of an expression that is not in scope yet. */
  abstract compute(expr: Expr): Value;

  /** Whether an expression's operands are computed here, and not in an inner scope that it opens for them. */
  isOpen(_expr: Expr): boolean {
    return true;
  }

  get lanes(): Lanes | undefined {
    return this.scope.lanes;
  }

  /** Runs `build` with an axis at `position`, and with vectors along `lanes` if any. */
  at<T>(name: string, position: Value, lanes: Lanes | undefined, build: () => T): T {
    this.scopes.push({ name, variables: new Map([[name, position]]), values: new Map(), lanes });
    const result = build();
    this.scopes.pop();
    return result;
  }

  /** Runs `build`, and forgets what it computed, as the end of an `if` requires. */
  scoped<T>(build: () => T): T {
    this.scopes.push({ name: undefined, variables: new Map(), values: new Map(), lanes: this.lanes });
    const result = build();
    this.scopes.pop();
    return result;
  }

  /** Runs `build` with several axes at given positions. */
  atAll<T>(positions: readonly (readonly [string, Value])[], build: () => T): T {
    if (positions.length === 0) return build();
    return this.at(...positions[0], this.lanes, () => this.atAll(positions.slice(1), build));
  }

  define(name: string, value: Value): void {
    this.scope.variables.set(name, value);
  }

  readonly variable = (name: string): Value =>
    present(this.scopes.findLast(({ variables }) => variables.has(name))?.variables.get(name), name);

  /** An expression's value, if it has been computed since the axes that it depends on last moved. */
  recall(expr: Expr): Value | undefined {
    for (let level = this.scopes.length - 1; level >= 0; level--) {
      const { name, values } = this.scopes[level];
      const value = values.get(expr);
      if (value || (name !== undefined && dependsOn(expr, name))) return value;
    }
    return undefined;
  }

  remember(expr: Expr, value: Value): void {
    this.scope.values.set(expr, value);
  }

  readonly lookup: Lookup = (atom) => (atom.kind === "variable" ? this.variable(atom.key) : undefined);

  size(size: Size): Value {
    return lowerSize(this.b, size, this.lookup);
  }

  private get scope(): Scope {
    return this.scopes[this.scopes.length - 1];
  }
}
