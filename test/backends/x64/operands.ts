/** Random valid uses of an instruction's form. The table says where operands go, and this file what they may be. */

import {
  type AssemblyOperand,
  general,
  type Instruction,
  immediate,
  type Label,
  memory,
  vector,
} from "../../../src/backends/machine/assembly.ts";
import type { Form } from "../../../src/backends/x64/instructions.ts";
import type { Random } from "../../random.ts";

/**
 * What a slot may hold: `general`, `vector`, `memory` or `mask`. A width follows in bits, or as a fraction of the
 * instruction's own, which is the default.
 */
interface Usage {
  readonly widths?: readonly number[];
  readonly r?: string;
  readonly x?: string;
  readonly v?: string;
  readonly m?: string;
  readonly unmasked?: boolean;
}

const XMM = { x: "vector128", v: "vector128" };

/** Matched against the mnemonic and the form's slots. Later entries refine earlier ones. */
const USAGES: readonly (readonly [RegExp, Usage])[] = [
  [/^\w/, { r: "general", v: "general", m: "general memory", widths: [32, 64] }],
  [/^mov m r/, { widths: [16, 32, 64] }],
  [/^mov m8 r/, { widths: [8] }],
  [/^(movabs|push|pop|call|jmp) /, { widths: [64] }],
  [/^movsxd /, { m: "general32 memory32", widths: [64] }],
  [/^(lea|lock|prefetch)/, { m: "memory" }],
  [/^kmovw x/, { x: "mask", m: "general32" }],
  [/^kmovw r/, { r: "general32", m: "mask" }],

  [/^v/, { x: "vector", v: "vector", m: "vector memory", widths: [128, 256, 512] }],
  [/^v(?!broadcast|p)\w+ss |^vcvtt?ss2/, { ...XMM, m: "vector128 memory32" }],
  [/^v(?!broadcast|p)\w+sd |^vcvtt?sd2/, { ...XMM, m: "vector128 memory64" }],
  [/^vcvtss2/, { m: "vector128 memory32" }],
  [/^vmovss /, { m: "memory32" }],
  [/^vmovsd /, { m: "memory64" }],
  [/^vmovd /, { ...XMM, m: "general32 memory32" }],
  [/^vmovq /, { ...XMM, m: "general64 memory64" }],
  [/^vcvtsi2/, { m: "general memory" }],
  [/^vcvt(si2|\w+2si)/, { widths: [32, 64] }],
  [/^vmaskmovps /, { m: "memory" }],
  [/^vbroadcastss /, { m: "vector128 memory32" }],
  [/^vbroadcastsd /, { m: "vector128 memory64", widths: [256] }],
  [/^vpmov([sz]xbd|db) /, { m: "vector/4 memory/4" }],
  [/^(vpmov([sz]xwd|[sz]xbw|dw)|vcvtph2ps) /, { m: "vector/2 memory/2" }],
  [/^vps(ll|rl|ra)d /, { m: "vector" }],
  [/^vmovmskps /, { r: "general32", m: "vector" }],
  [/^vpcmpd /, { x: "mask" }],
  [/^vpmovd2m /, { x: "mask", m: "vector" }],
  [/^vpmovm2d /, { m: "mask" }],
  [/^v(perm2f128|extractf128|shuff32x4) /, { widths: [256, 512] }],
  [/^vextractf128 /, { m: "vector128 memory128" }],
  [/^v(mov[dq] |ucomi|cvtsi2|cvt\w+2si|pmovd2m|pmovm2d)/, { unmasked: true }],
];

/** On both sides of each limit of a one-byte displacement, which EVEX scales by the operand's size. */
const DISPLACEMENTS = [1, 2, 4, 8, 16, 32, 64].flatMap((unit) => [1, -1, 127, 128, -128, -129].map((n) => n * unit));

const IMMEDIATES: Record<string, readonly (number | bigint)[]> = {
  i8: [0, 1, -1, 127, -128],
  u8: [0, 1, 2, 4, 11, 31, 0x4e, 0xb1, 255],
  i32: [0, -1, 128, -129, 0x12345678, 2 ** 31 - 1, -(2 ** 31)],
  i64: [2n ** 31n, 2 ** 40 + 1, -(2n ** 63n), 0x0123456789abcdefn, -(2n ** 31n) - 1n],
};

export function randomUse(random: Random, mnemonic: string, form: Form, labels: readonly Label[]): Instruction {
  const slots = form.operands.map(({ letter, bits }) => letter + (bits || ""));
  const name = [mnemonic, ...slots].join(" ");
  const usage: Usage = Object.assign({}, ...USAGES.flatMap(([pattern, part]) => (pattern.test(name) ? part : [])));
  const evex = form.evex && (!form.vex || random.chance(0.6));
  const width = random.pick((usage.widths ?? []).filter((bits) => evex || bits < 512));

  const make = (choices = ""): AssemblyOperand => {
    const [, kind, fraction, number] = /^([a-z]*)(\/?)(\d*)$/.exec(random.pick(choices.split(" "))) ?? [];
    const bits = fraction ? width / Number(number) : Number(number) || width;
    if (kind === "general") return general(random.integer(0, 15), bits);
    if (kind === "vector") return vector(random.integer(0, evex ? 31 : 15), Math.max(bits, 128));
    if (kind === "mask") return { kind: "mask", number: random.integer(0, 7), bits: 16 };
    if (kind !== "memory") throw new Error(`USAGES does not cover ${name}`);
    const displacement = random.pick([0, random.pick(DISPLACEMENTS), random.pick(DISPLACEMENTS), random.bits() | 0]);
    if (random.chance(0.1)) return memory(random.pick(labels), random.pick([0, 4, 64]), bits);
    return memory(random.integer(0, 15), displacement, bits);
  };
  const operands = slots.map((slot): AssemblyOperand => {
    if (slot === "j") return random.pick(labels);
    if (slot in IMMEDIATES) return immediate(random.pick(IMMEDIATES[slot]));
    if (/^m\d/.test(slot)) return make(usage.m?.replace(/[a-z]+/g, `$&${slot.slice(1)}`));
    // With EVEX, a comparison gives a mask register.
    if (slot === "x" && evex && mnemonic.startsWith("vcmp")) return make("mask");
    return make(usage[({ o: "r", s: "x" }[slot] ?? slot) as "r" | "x" | "v" | "m"]);
  });
  if (!evex || usage.unmasked || random.chance(0.5)) return { kind: "instruction", mnemonic, operands };
  const masking = operands[0].kind === "vector" && random.chance(0.5) ? "zero" : "merge";
  return { kind: "instruction", mnemonic, operands, masking };
}
