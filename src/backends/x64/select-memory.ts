/** Instructions for loads and stores. A partial access is masked, so it touches no byte beyond its lanes. */

import { invariant } from "../../error.ts";
import { constantOf, type Element, elementBytes, type Load, type Store, type Value } from "../../ssa/ssa.ts";
import { general, immediate } from "../machine/assembly.ts";
import { based, define, type Reference, use, useAnywhere, type Virtual } from "../machine/machine.ts";
import { K1, RAX } from "./assembly.ts";
import { laneNumbers } from "./select-vector.ts";
import type { Selector } from "./selector.ts";

const SCALAR_LOADS: Partial<Record<Element, string>> = {
  i8: "movsx",
  u8: "movzx",
  i16: "movsx",
  u16: "movzx",
  i32: "mov",
  i64: "mov",
  f32: "vmovss",
  f64: "vmovsd",
};

const WIDENING_LOADS: Partial<Record<Element, string>> = {
  i8: "vpmovsxbd",
  u8: "vpmovzxbd",
  i8x2: "vpmovsxbw",
  u8x2: "vpmovzxbw",
  i16: "vpmovsxwd",
  u16: "vpmovzxwd",
  f16: "vcvtph2ps",
};

export function selectLoad(s: Selector, { result, element, address, splat, count }: Load): void {
  const out = define(s.of(result));
  const lanes = result.vector && !splat ? s.vectorBits / 32 : 1;
  const source = based(s.of(address.base), address.offset, 8 * elementBytes(element) * lanes);
  const mnemonic = splat
    ? `vbroadcasts${element === "f64" ? "d" : "s"}`
    : result.vector
      ? (WIDENING_LOADS[element] ?? "vmovups")
      : (SCALAR_LOADS[element] as string);
  if (!count) {
    s.emit(mnemonic, out, source);
  } else if (s.avx512) {
    setLaneMask(s, count);
    s.emitMasked("zero", mnemonic, out, source);
  } else {
    s.emit("vmaskmovps", out, use(laneMask(s, element, count)), source);
  }
}

export function selectStore(s: Selector, { value, element, address, count }: Store): void {
  const bytes = elementBytes(element);
  const destination = based(s.of(address.base), address.offset, 8 * bytes * (value.vector ? s.vectorBits / 32 : 1));
  const source = s.of(value);
  if (!value.vector) {
    s.emit(bytes < 4 ? "mov" : (SCALAR_LOADS[element] as string), destination, use(source, 8 * bytes));
  } else if (s.avx512) {
    const mnemonic = bytes === 4 ? "vmovups" : bytes === 2 ? "vpmovdw" : "vpmovdb";
    if (count) {
      setLaneMask(s, count);
      s.emitMasked("merge", mnemonic, destination, use(source));
    } else {
      s.emit(mnemonic, destination, use(source));
    }
  } else if (count) {
    s.emit("vmaskmovps", destination, use(laneMask(s, element, count)), use(source));
  } else if (bytes === 4) {
    s.emit("vmovups", destination, use(source));
  } else {
    storeNarrowed(s, destination, source, bytes);
  }
}

/** AVX2 narrows only with saturation, so the bits that do not fit are cleared first. */
function storeNarrowed(s: Selector, destination: Reference, source: Virtual, bytes: number): void {
  const cut = s.compute(256, "vandps", use(source), useAnywhere(s.pattern([2 ** (8 * bytes) - 1], 256)));
  const upper = s.compute(128, "vextractf128", use(cut), immediate(1));
  const words = s.compute(128, "vpackusdw", use(cut, 128), use(upper));
  if (bytes === 2) s.emit("vmovups", destination, use(words));
  else s.emit("vmovsd", destination, use(s.compute(128, "vpackuswb", use(words), use(words))));
}

function setLaneMask(s: Selector, count: Value): void {
  const known = constantOf(count);
  const eax = general(RAX, 32);
  s.emit("mov", eax, immediate(known === undefined ? -1 : 2 ** Number(known) - 1));
  if (known === undefined) s.emit("bzhi", eax, eax, use(s.of(count), 32));
  s.emit("kmovw", K1, eax);
}

function laneMask(s: Selector, element: Element, count: Value): Virtual {
  invariant(elementBytes(element) === 4, "AVX2 masks only 32-bit elements");
  const known = constantOf(count);
  if (known !== undefined)
    return s.pattern(
      Array.from({ length: 8 }, (_, lane) => (lane < known ? -1 : 0)),
      256,
    );
  const counts = s.compute(256, "vbroadcastss", use(s.compute(32, "vmovd", use(s.of(count), 32))));
  return s.compute(256, "vpcmpgtd", use(counts), useAnywhere(laneNumbers(s)));
}
