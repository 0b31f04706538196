/** What is in scope while a kernel's body is lowered: its buffers, its variables, and the values computed so far. */

import { present } from "../error.ts";
import { bytesOf, type DType } from "../graph/dtype.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Buffer, dependsOn, type Expr, type Kernel, positionsOf, signatureOf } from "../kernel/kernel.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { Address, Value } from "../ssa/ssa.ts";
import { FRAME, readWord } from "./frame.ts";
import { elementOf, fromMemory, toMemory } from "./numbers.ts";
import { addTerms, lowerSize } from "./sizes.ts";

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

/** The start of scratch memory holds one vector for each depth of scope. Accumulators follow. */
const VECTOR_SLOT_BYTES = 64;
export const ACCUMULATORS_OFFSET = 4096;

export class Context {
  readonly b: SsaBuilder;
  readonly frame: Value;
  readonly scratch: Value;
  readonly positions: readonly Expr[];
  /** What the kernel's `accumulator` stands for. */
  accumulator: (() => Value) | undefined;
  private readonly pointers: Map<Buffer, Value>;
  private readonly scopes: Scope[];

  constructor(b: SsaBuilder, kernel: Kernel, frame: Value, scratch: Value) {
    this.b = b;
    this.frame = frame;
    this.scratch = scratch;
    this.positions = positionsOf(kernel);
    const { buffers, symbols } = signatureOf(kernel);
    const passed = readWord(b, frame, FRAME.arguments);
    this.pointers = new Map(buffers.map((buffer, i) => [buffer, readWord(b, passed, i)]));
    const variables = new Map(symbols.map((name, i) => [name, readWord(b, passed, buffers.length + i)]));
    this.scopes = [{ name: undefined, variables, values: new Map(), lanes: undefined }];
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

  size(size: Size): Value {
    return lowerSize(this.b, size, this.variable);
  }

  address(buffer: Buffer, offset: Size): Address {
    const bytes = bytesOf(buffer.dtype);
    const base = addTerms(this.b, present(this.pointers.get(buffer), "buffer"), offset, bytes, this.variable);
    return { base, offset: sz.constantOf(offset) * bytes };
  }

  /** Room for one vector, that nothing at this depth or outside it is using. */
  vectorSlot(): Address {
    return { base: this.scratch, offset: this.scopes.length * VECTOR_SLOT_BYTES };
  }

  /** Loads one element, or with `lanes` a vector of neighbours. */
  load(dtype: DType, address: Address, lanes?: Pick<Lanes, "count">): Value {
    const { b } = this;
    const [element, vector] = [elementOf(dtype), lanes !== undefined];
    if (!this.needsStaging(dtype, lanes?.count)) {
      return fromMemory(b, b.load(element, address, { vector, count: lanes?.count }), dtype);
    }
    this.copy(dtype, this.vectorSlot(), address, lanes.count);
    return fromMemory(b, b.load(element, this.vectorSlot(), { vector }), dtype);
  }

  store(dtype: DType, address: Address, value: Value, count?: Value): void {
    const staged = this.needsStaging(dtype, count);
    this.b.store(
      elementOf(dtype),
      staged ? this.vectorSlot() : address,
      toMemory(this.b, value, dtype),
      staged ? undefined : count,
    );
    if (staged) this.copy(dtype, address, this.vectorSlot(), count);
  }

  /** Where a target cannot mask narrow elements, a partial vector of them goes through scratch memory. */
  private needsStaging(dtype: DType, count: Value | undefined): count is Value {
    return count !== undefined && bytesOf(dtype) < 4 && !this.b.target.partialNarrowAccess;
  }

  private copy(dtype: DType, to: Address, from: Address, count: Value): void {
    const { b } = this;
    b.for(0, b.mul(count, bytesOf(dtype)), bytesOf(dtype), [], (byte) => {
      const shifted = ({ base, offset }: Address): Address => ({ base: b.add(base, byte), offset });
      b.store(elementOf(dtype), shifted(to), b.load(elementOf(dtype), shifted(from)));
    });
  }

  private get scope(): Scope {
    return this.scopes[this.scopes.length - 1];
  }
}
