/** GNU objdump as an independent decoder, and one spelling for its text and ours. */

import { execFileSync, spawnSync } from "node:child_process";
import { scratch } from "../../scratch.ts";

export const HAS_OBJDUMP = /i386:x86-64/.test(spawnSync("objdump", ["--help"], { encoding: "utf8" }).stdout ?? "");
if (!HAS_OBJDUMP) {
  if (process.env.CI === "true") throw new Error("the encoder's tests need GNU objdump for x86-64");
  console.warn("SKIPPING the x86-64 encoder's tests: they need GNU objdump for x86-64");
}

export interface Decoded {
  readonly address: number;
  readonly text: string;
}

/** A jump's target, and the address that a rip-relative operand reaches, are written `@address`. */
export function disassemble(bytes: Uint8Array): Decoded[] {
  const options = ["-D", "-b", "binary", "-mi386:x86-64", "-Mintel", "--no-show-raw-insn", "--disassemble-zeroes"];
  const file = scratch({ code: bytes })("code");
  const output = execFileSync("objdump", [...options, file], { encoding: "utf8", maxBuffer: 2 ** 28 });
  return [...output.matchAll(/^ *([0-9a-f]+):\t(.*)$/gm)].map(([, address, text]) => ({
    address: Number.parseInt(address, 16),
    text: canonical(
      withoutAliases(text.replace("{evex} ", "").replace(/ +/g, " ").trim())
        .replace(/\[rip\+\w+\](.*) # (\w+)/, (_, rest, target) => `[@${Number(target)}]${rest}`)
        .replace(/^(j\w+|call) (0x\w+)$/, (_, mnemonic, target) => `${mnemonic} @${Number(target)}`),
    ),
  }));
}

export const isPadding = ({ text }: Decoded): boolean => /^(nop|xchg ax,ax)/.test(text);

/** By the value of their immediate. */
const PREDICATES = "eq lt le unord neq nlt nle ord eq_uq nge ngt false neq_oq ge gt true"
  .concat(
    " eq_os lt_oq le_oq unord_s neq_us nlt_uq nle_uq ord_s eq_us nge_uq ngt_uq false_os neq_os ge_oq gt_oq true_us",
  )
  .split(" ");

/** objdump puts a comparison's predicate in its mnemonic. */
function withoutAliases(text: string): string {
  const [, family, name, suffix, operands] =
    /^(vcmp)(\w+)([ps][sd]) (.*)$/.exec(text) ?? /^(vpcmp)(\w+)(d) (k.*)$/.exec(text) ?? [];
  return family ? `${family}${suffix} ${operands},${PREDICATES.indexOf(name)}` : text;
}

/** Numbers are decimal, a last immediate is unsigned at the width of the first operand, and `lea` has no width. */
export function canonical(line: string): string {
  const text = line
    .trim()
    .replace(/0x[0-9a-f]+/g, (number) => String(BigInt(number)))
    .replace("+0]", "]");
  const bits = /^\w+ (r\d+|r[a-z]{2}|QWORD[^,]*),/.test(text) ? 64 : 32;
  return text
    .replace(/,(-\d+)$/, (_, number) => `,${BigInt.asUintN(bits, BigInt(number))}`)
    .replace(/^(lea \w+,)\w+ PTR /, "$1");
}
