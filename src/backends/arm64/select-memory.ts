/** Instructions for loads and stores. A partial access touches no byte beyond its lanes. */

import { constantOf, type Element, elementBytes, type Load, type Store, type Value } from "../../ssa/ssa.ts";
import { immediate } from "../machine/assembly.ts";
import { Bank, based, define, type MachineOperand, use } from "../machine/machine.ts";
import { widthOf } from "./frame.ts";
import { forLanesOf, type Selector } from "./selector.ts";

const LANES = 4;

const NARROW_LOADS: Readonly<Partial<Record<Element, string>>> = { i8: "ldrsb", u8: "ldrb", i16: "ldrsh", u16: "ldrh" };

/** The steps from a vector's bytes to its lanes. */
const WIDENINGS: Readonly<Partial<Record<Element, readonly string[]>>> = {
  ...{ i8: ["sxtl 8", "sxtl 16"], u8: ["uxtl 8", "uxtl 16"], i8x2: ["sxtl 8"], u8x2: ["uxtl 8"] },
  ...{ i16: ["sxtl 16"], u16: ["uxtl 16"], f16: ["fcvtl 16"] },
};

const countOf = (s: Selector, count: Value): MachineOperand =>
  constantOf(count) === undefined ? s.in(count) : immediate(constantOf(count) as number);

export function selectLoad(s: Selector, { result, element, address, splat, count }: Load): void {
  const bits = 8 * elementBytes(element) * (result.vector && !splat ? LANES : 1);
  const source = based(s.of(address.base), address.offset, bits);
  const widenings = result.vector ? WIDENINGS[element] : undefined;
  if (splat) {
    s.emit(bits === 64 ? "ldr d" : "ldr s", define(s.elementOf(result)), source);
    if (s.isWanted(result)) s.emit(forLanesOf(result, "dup lane"), define(s.of(result)), use(s.elementOf(result)));
  } else if (count) s.emit("load lanes", define(s.of(result)), source, countOf(s, count));
  else if (widenings) {
    const packed = s.compute(bits, `ldr ${widthOf({ bank: Bank.Vector, bits })}`, source);
    const half = widenings.length > 1 ? s.compute(64, widenings[0], use(packed)) : packed;
    s.emit(widenings[widenings.length - 1], define(s.of(result)), use(half));
  } else s.emit(NARROW_LOADS[element] ?? `ldr ${widthOf(s.of(result))}`, define(s.of(result)), source);
}

export function selectStore(s: Selector, { value, element, address, count }: Store): void {
  const bytes = elementBytes(element);
  const destination = based(s.of(address.base), address.offset, 8 * bytes * (value.vector ? LANES : 1));
  let source = s.of(value);
  if (count) s.emit("store lanes", use(source), destination, countOf(s, count));
  else if (!value.vector && bytes < 4) s.emit(bytes === 1 ? "strb" : "strh", use(source), destination);
  else {
    while (source.bits > destination.bits)
      source = s.compute(source.bits / 2, source.bits === 128 ? "xtn 16" : "xtn 8", use(source));
    s.emit(`str ${widthOf(source)}`, use(source), destination);
  }
}
