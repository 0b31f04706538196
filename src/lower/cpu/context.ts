/** What a kernel on a CPU has besides its scopes: the frame, its buffers' addresses, and scratch memory. */

import { present } from "../../error.ts";
import { bytesOf, type DType } from "../../graph/dtype.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { FRAME, THREADS } from "../../image/frame.ts";
import {
  type Buffer,
  dependsOn,
  type Expr,
  type Kernel,
  type ProcedureKernel,
  signatureOf,
} from "../../kernel/kernel.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Address, Value } from "../../ssa/ssa.ts";
import { Context, type Lanes } from "../context.ts";
import { elementOf, fromMemory, toMemory } from "../numbers.ts";
import { addTerms } from "../sizes.ts";
import { readWord } from "./frame.ts";
import { isVectorizable } from "./vectorize.ts";

/** The start of scratch memory holds one vector for each depth of scope. Accumulators follow. */
const VECTOR_SLOT_BYTES = 64;
export const ACCUMULATORS_OFFSET = 4096;

export abstract class CpuContext extends Context {
  readonly frame: Value;
  readonly scratch: Value;
  private readonly pointers: Map<Buffer, Value>;

  constructor(b: SsaBuilder, kernel: Kernel, frame: Value, scratch: Value) {
    super(b, kernel);
    this.frame = frame;
    this.scratch = scratch;
    const { buffers, symbols } = signatureOf(kernel);
    const passed = readWord(b, frame, FRAME.arguments);
    this.pointers = new Map(buffers.map((buffer, i) => [buffer, readWord(b, passed, i)]));
    for (const [i, name] of symbols.entries()) this.define(name, readWord(b, passed, buffers.length + i));
    if (kernel.kind === "scatter") this.define(THREADS, readWord(b, frame, FRAME.threads));
  }

  override isOpen(expr: Expr): boolean {
    const { lanes } = this;
    return !lanes || !dependsOn(expr, lanes.name) || isVectorizable(expr, lanes.name, this.b.target);
  }

  /** Gives a place to a buffer that no launch passes, such as one in scratch memory. */
  bind(buffer: Buffer, pointer: Value): void {
    this.pointers.set(buffer, pointer);
  }

  /** The offset counts elements of `dtype`. */
  address(buffer: Buffer, offset: Size, dtype: DType = buffer.dtype): Address {
    const bytes = bytesOf(dtype);
    const base = addTerms(this.b, present(this.pointers.get(buffer), "buffer"), offset, bytes, this.lookup);
    return { base, offset: sz.constantOf(offset) * bytes };
  }

  /** The addresses of a procedure's result, and of each of its operands that is stored. */
  addressesOf({ store, operands }: ProcedureKernel): Value[] {
    const buffers = operands.flatMap((operand) => (operand.kind === "load" ? operand.buffer : []));
    return [store.buffer, ...buffers].map((buffer) => this.address(buffer, 0).base);
  }

  /** Room for one vector, that nothing at this depth or outside it is using. */
  vectorSlot(): Address {
    return { base: this.scratch, offset: this.scopes.length * VECTOR_SLOT_BYTES };
  }

  /** Loads one element, or with `lanes` a vector of neighbours. */
  load(dtype: DType, address: Address, lanes?: Pick<Lanes, "count">): Value {
    const { b } = this;
    const vector = lanes !== undefined;
    const read = (from: Address, count?: Value): Value =>
      dtype === "float16" && vector && b.target.loadsHalves
        ? b.load("f16", from, { vector, count })
        : fromMemory(b, b.load(elementOf(dtype), from, { vector, count }), dtype);
    if (!this.needsStaging(dtype, lanes?.count)) return read(address, lanes?.count);
    this.copy(dtype, this.vectorSlot(), address, lanes.count);
    return read(this.vectorSlot());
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
}
