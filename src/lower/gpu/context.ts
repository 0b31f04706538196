/** What a kernel on a GPU has besides its scopes: bindings, parameters, its place in the grid, and shared memory. */

import { invariant } from "../../error.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { LAUNCH, STATUS } from "../../image/status.ts";
import { type Axis, type Buffer, type Expr, type Kernel, signatureOf } from "../../kernel/kernel.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Builtin, GpuTarget } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { Context } from "../context.ts";
import { lowerExpression, lowerOperation, wrapPosition } from "../expression.ts";
import { cast } from "../numbers.ts";
import { type Lookup, lowerWideSize } from "../sizes.ts";
import { readElement, toWords, update } from "./memory.ts";

/** How a kernel's points are spread over workgroups. */
export interface Grid {
  readonly threads: number;
  /** With no point at all there must be no group. */
  readonly groups: Size;
  /** What its threads count up to, which must fit 31 bits with room to spare. */
  readonly counts: readonly Size[];
  /** It is to be preferred to the kernel's later grids where this is not negative. */
  readonly margin?: Size;
  lower(c: ShaderContext, group: Value): void;
}

/** Enough threads in a workgroup to hide the latency of memory, on every vendor's GPUs. */
const FULL_WORKGROUP = 256;

export const fullWorkgroup = ({ threads }: GpuTarget): number => Math.min(FULL_WORKGROUP, threads);

export class ShaderContext extends Context {
  readonly target: GpuTarget;
  /** The sizes that the host evaluates for each dispatch. */
  readonly parameters: Size[] = [];
  sharedWords = 0;
  usesStatus = false;
  private readonly buffers: readonly Buffer[];
  private readonly invariants: Map<string, Value> = new Map();

  constructor(b: SsaBuilder, kernel: Kernel, target: GpuTarget) {
    super(b, kernel);
    this.target = target;
    this.buffers = signatureOf(kernel).buffers;
  }

  /** Reductions are not among these: a team computes them first. */
  compute(expr: Expr): Value {
    const { b } = this;
    invariant(expr.kind !== "reduce", "a reduction outside a team");
    switch (expr.kind) {
      case "index": {
        const fits = sz.nameOf(expr.size) !== undefined || sz.interval(expr.size).every((end) => (end | 0) === end);
        if (fits) return cast(b, this.size(expr.size), "int32", expr.dtype);
        return cast(b, lowerWideSize(b, expr.size, this.lookup), "int64", expr.dtype);
      }
      case "load": {
        const binding = this.bindingOf(expr.buffer);
        return readElement(b, binding, expr.dtype, this.size(expr.offset), binding === 0);
      }
      case "position":
        return this.checkPosition(expr);
      default:
        return lowerOperation(this, expr);
    }
  }

  /** What has no index in it is the same for all threads, so the host computes it. */
  override readonly lookup: Lookup = (atom) => {
    if (!sz.hasIndex(sz.ofAtom(atom))) return this.size(sz.ofAtom(atom));
    return atom.kind === "variable" ? this.variable(atom.key) : undefined;
  };

  override size(size: Size): Value {
    if (typeof size === "number" || sz.hasIndex(size)) return super.size(size);
    return this.once(`size ${size.key}`, () =>
      this.b.invariantIntrinsic({ name: "parameter", position: this.parameters.push(size) - 1 }, "i32"),
    );
  }

  builtin(builtin: Builtin): Value {
    const type = builtin === "elected" ? "bool" : "i32";
    return this.once(builtin, () => this.b.invariantIntrinsic({ name: "builtin", builtin }, type));
  }

  /** The kernel's result is binding 0. */
  bindingOf(buffer: Buffer): number {
    return this.buffers.indexOf(buffer);
  }

  /** The binding after the kernel's own. */
  status(): number {
    this.usesStatus = true;
    return this.buffers.length;
  }

  /** Shared memory has one user at a time, from word 0. Each ends its use with a barrier. */
  share(words: number): void {
    this.sharedWords = Math.max(this.sharedWords, words);
  }

  barrier(): void {
    this.b.intrinsic({ name: "barrier" }, [], []);
  }

  /** Runs `build` at one point of some axes, which are counted through in row-major order. */
  atPoint<T>(axes: readonly Axis[], point: Value, build: () => T): T {
    const { b } = this;
    let rest = point;
    const positions = axes.toReversed().map(({ name, extent }, i): [string, Value] => {
      const whole = rest;
      if (i === axes.length - 1) return [name, whole];
      const length = this.size(sz.max(extent, 1));
      rest = b.arithmetic("udiv", whole, length);
      return [name, b.sub(whole, b.mul(rest, length))];
    });
    return this.scoped(() => this.atAll(positions.reverse(), build));
  }

  /** Runs `build` in the threads for which a condition holds. */
  where(condition: Value, build: () => void): void {
    this.b.if(condition, () => void this.scoped(build));
  }

  private once(key: string, build: () => Value): Value {
    const value = this.invariants.get(key) ?? build();
    this.invariants.set(key, value);
    return value;
  }

  /** A thread cannot leave early, since others may wait for it. It records a bad index, and goes on with 0. */
  private checkPosition(expr: Expr<"position">): Value {
    const { b } = this;
    const given = lowerExpression(this, expr.operands[0]);
    const [size, position] = [this.size(expr.size), wrapPosition(this, expr, given)];
    const isBad = b.compare("ule", b.convert(size, "i64"), position);
    b.if(isBad, () => {
      b.if(b.eq(update(b, this.status(), "or", STATUS.failed, 1), 0), () => {
        const [indexLow, indexHigh] = toWords(b, cast(b, given, expr.dtype, "int64"));
        const launch = this.size(sz.symbol(LAUNCH));
        const record = { launch, position: this.positions.indexOf(expr), indexLow, indexHigh, size };
        for (const [field, word] of Object.entries(record)) {
          update(b, this.status(), "or", STATUS[field as keyof typeof record], word);
        }
      });
    });
    const safe = b.select(isBad, 0, b.convert(position, "i32"));
    this.define(expr.name, safe);
    return safe;
  }
}
