/** A kernel's store on a GPU: plain, or a scatter's update, which other threads may be making at the same place. */

import { bytesOf } from "../../graph/dtype.ts";
import type { Combiner } from "../../graph/primitives.ts";
import { axisNamed, hasAtomicForm, type Kernel, type Offload, type ScatterKernel } from "../../kernel/kernel.ts";
import type { Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import { lowerExpression } from "../expression.ts";
import { ifOffloading } from "../summation.ts";
import type { ShaderContext } from "./context.ts";
import * as memory from "./memory.ts";

export function lowerStore(c: ShaderContext, kernel: Kernel): void {
  if (kernel.kind === "scatter") {
    lowerUpdate(c, kernel);
    return;
  }
  const { buffer, offset, value } = kernel.store;
  const result = lowerExpression(c, value);
  memory.writeElement(c.b, 0, buffer.dtype, c.size(offset), result);
}

function lowerUpdate(c: ShaderContext, kernel: ScatterKernel): void {
  const { b } = c;
  const { position, combine, guard, offload } = kernel;
  const { buffer, offset, value } = kernel.store;
  const { dtype } = buffer;
  lowerExpression(c, position);
  // An update that is overwritten may still hold a bad index, so it is computed whatever the guard says.
  const [x, element] = [lowerExpression(c, value), c.size(offset)];
  const write = (result: Value): void => memory.writeElement(b, 0, dtype, element, result);
  if (guard) c.where(lowerExpression(c, guard), () => write(x));
  else if (!combine) write(x);
  else if (hasAtomicForm(kernel)) combineAtomically(c, kernel, combine, element, x);
  // Scheduling has left any other scatter with one thread for each line.
  else write(binary(b, combine, memory.readElement(b, 0, dtype, element, true), x, dtype));
  if (offload) lowerOffload(c, kernel, offload, element);
}

function lowerOffload(c: ShaderContext, kernel: ScatterKernel, { along, slot }: Offload, element: Value): void {
  const { b } = c;
  const { dtype } = slot;
  const take = (): Value => {
    if (hasAtomicForm(kernel)) return b.bitcast(memory.update(b, 0, "and", element, 0), "f32");
    const total = memory.readElement(b, 0, dtype, element, true);
    memory.writeElement(b, 0, dtype, element, b.constant(total.type, 0));
    return total;
  };
  ifOffloading(c, axisNamed(kernel, along), () =>
    memory.writeElement(b, c.bindingOf(slot.buffer), dtype, c.size(slot.offset), take()),
  );
}

function combineAtomically(c: ShaderContext, kernel: Kernel, fn: Combiner, element: Value, x: Value): void {
  const { b } = c;
  const { dtype } = kernel.store.buffer;
  if (bytesOf(dtype) === 8) {
    const [low, high] = memory.toWords(b, x);
    memory.addWide(b, 0, b.shl(element, 1), low, high);
  } else if (fn !== "mul" && (dtype === "int32" || (dtype === "uint32" && fn === "add"))) {
    memory.update(b, 0, fn, element, x);
  } else if (fn === "add" && dtype === "float32" && c.target.floatAtomics) {
    memory.update(b, 0, "addFloat", element, x);
  } else {
    const { word, shift } = memory.fieldOf(b, dtype, element);
    b.loop([memory.update(b, 0, "load", word)], ([expected]) => {
      const joined = binary(b, fn, memory.extract(b, dtype, expected, shift), x, dtype);
      const others = b.and(expected, memory.othersMask(b, dtype, shift));
      const replacement = b.or(others, memory.deposit(b, dtype, joined, shift));
      const found = memory.update(b, 0, "compareExchange", word, expected, replacement);
      return { next: [found], repeat: b.ne(found, expected) };
    });
  }
}
