/**
 * The instructions that we emit, as a table. A form reads `operands = encoding`, and the first that fits is used.
 *
 * Operands say where each goes: `r` a general register in ModRM.reg, `x` a vector or mask register there, `m` a
 * register or memory in ModRM.rm (`m8` and `m16` of that width only), `v` a register in VEX.vvvv, `o` a register added
 * to the opcode, `s` a register in an immediate's top half, `i8` `u8` `i32` `i64` immediates, `j` a relative target.
 *
 * An encoding is the opcode's bytes in hexadecimal, with mandatory prefixes and escapes, and then any of:
 * `/n` the opcode's extension in ModRM.reg; `vex` and `evex`, the prefixes that it may have; `w1`, or `wg` for a W bit
 * that follows the general operand's width; `d64` for 64-bit operands without REX.W.
 */

import { present } from "../../error.ts";
import { CONDITIONS } from "./assembly.ts";

/** An operand of a form, such as `m8`, taken apart. */
export interface Slot {
  readonly letter: string;
  /** 0 for any width. */
  readonly bits: number;
}

export interface Form {
  readonly operands: readonly Slot[];
  /** 0x66, 0xf2, 0xf3 or the lock prefix. */
  readonly prefix: number | undefined;
  /** 0 for one-byte opcodes, then 1, 2 and 3 for the escapes 0f, 0f 38 and 0f 3a. */
  readonly map: number;
  readonly opcode: number;
  readonly extension: number | undefined;
  readonly vex: boolean;
  readonly evex: boolean;
  readonly width: "w1" | "wg" | "d64" | undefined;
}

const hex = (byte: number): string => byte.toString(16).padStart(2, "0");

const arithmetic = (n: number): string =>
  `r m = ${hex(8 * n + 3)} | m r = ${hex(8 * n + 1)} | m i8 = 83 /${n} | m i32 = 81 /${n}`;

/** The packed and scalar forms of one operation, for singles and doubles. */
const floating = (name: string, opcode: string, tail = ""): Record<string, string> => ({
  [`${name}ps`]: `x v m${tail} = 0f ${opcode} vex evex`,
  [`${name}pd`]: `x v m${tail} = 66 0f ${opcode} vex`,
  [`${name}ss`]: `x v m${tail} = f3 0f ${opcode} vex evex`,
  [`${name}sd`]: `x v m${tail} = f2 0f ${opcode} vex evex w1`,
});

const fused = (order: string, opcode: number): Record<string, string> => ({
  [`vfmadd${order}ps`]: `x v m = 66 0f 38 ${hex(opcode)} vex evex`,
  [`vfmadd${order}pd`]: `x v m = 66 0f 38 ${hex(opcode)} vex w1`,
  [`vfmadd${order}ss`]: `x v m = 66 0f 38 ${hex(opcode + 1)} vex evex`,
  [`vfmadd${order}sd`]: `x v m = 66 0f 38 ${hex(opcode + 1)} vex evex w1`,
});

const conditional = (name: string, form: (code: number) => string): Record<string, string> =>
  Object.fromEntries(CONDITIONS.map((condition, code) => [name + condition, form(code)]));

export const INSTRUCTIONS: Readonly<Record<string, string>> = {
  add: arithmetic(0),
  or: arithmetic(1),
  and: arithmetic(4),
  sub: arithmetic(5),
  xor: arithmetic(6),
  cmp: arithmetic(7),
  test: "m r = 85",
  neg: "m = f7 /3",
  imul: "r m = 0f af | r m i8 = 6b | r m i32 = 69",
  div: "m = f7 /6",
  idiv: "m = f7 /7",
  cdq: "= 99",
  cqo: "= 99 w1",
  shl: "m u8 = c1 /4",
  shr: "m u8 = c1 /5",
  sar: "m u8 = c1 /7",
  shlx: "r m v = 66 0f 38 f7 vex wg",
  shrx: "r m v = f2 0f 38 f7 vex wg",
  sarx: "r m v = f3 0f 38 f7 vex wg",
  bzhi: "r m v = 0f 38 f5 vex wg",

  mov: "m8 r = 88 | r m = 8b | m r = 89 | m i32 = c7 /0",
  movabs: "o i64 = b8",
  movzx: "r m8 = 0f b6 | r m16 = 0f b7",
  movsx: "r m8 = 0f be | r m16 = 0f bf",
  movsxd: "r m = 63",
  lea: "r m = 8d",
  push: "o = 50 d64",
  pop: "o = 58 d64",
  ...conditional("cmov", (code) => `r m = 0f ${hex(0x40 + code)}`),
  ...conditional("set", (code) => `m8 = 0f ${hex(0x90 + code)} /0`),

  ...conditional("j", (code) => `j = 0f ${hex(0x80 + code)}`),
  jmp: "j = e9 | m = ff /4 d64",
  call: "j = e8 | m = ff /2 d64",
  ret: "= c3",

  xchg: "m r = 87",
  "lock xadd": "m r = f0 0f c1",
  "lock cmpxchg": "m r = f0 0f b1",
  pause: "= f3 90",
  prefetcht0: "m8 = 0f 18 /1",
  prefetcht1: "m8 = 0f 18 /2",
  syscall: "= 0f 05",
  cpuid: "= 0f a2",
  rdtsc: "= 0f 31",
  xgetbv: "= 0f 01 d0",
  vzeroupper: "= 0f 77 vex",

  vmovups: "x m = 0f 10 vex evex | m x = 0f 11 vex evex",
  vmovaps: "x m = 0f 28 vex evex",
  vmovss: "x m = f3 0f 10 vex evex | m x = f3 0f 11 vex evex",
  vmovsd: "x m = f2 0f 10 vex evex w1 | m x = f2 0f 11 vex evex w1",
  vmovd: "x m = 66 0f 6e vex evex | m x = 66 0f 7e vex evex",
  vmovq: "x m = 66 0f 6e vex evex w1 | m x = 66 0f 7e vex evex w1",
  vmaskmovps: "x v m = 66 0f 38 2c vex | m v x = 66 0f 38 2e vex",
  vbroadcastss: "x m = 66 0f 38 18 vex evex",
  vbroadcastsd: "x m = 66 0f 38 19 vex",
  vpmovzxbd: "x m = 66 0f 38 31 vex evex",
  vpmovsxbd: "x m = 66 0f 38 21 vex evex",
  vpmovzxwd: "x m = 66 0f 38 33 vex evex",
  vpmovsxwd: "x m = 66 0f 38 23 vex evex",
  vpmovzxbw: "x m = 66 0f 38 30 vex evex",
  vpmovsxbw: "x m = 66 0f 38 20 vex evex",
  vpmovdb: "m x = f3 0f 38 31 evex",
  vpmovdw: "m x = f3 0f 38 33 evex",
  vpackusdw: "x v m = 66 0f 38 2b vex",
  vpackuswb: "x v m = 66 0f 67 vex",

  ...floating("vadd", "58"),
  ...floating("vmul", "59"),
  ...floating("vsub", "5c"),
  ...floating("vmin", "5d"),
  ...floating("vdiv", "5e"),
  ...floating("vmax", "5f"),
  ...floating("vcmp", "c2", " u8"),
  ...floating("vsqrt", "51"),
  vsqrtps: "x m = 0f 51 vex evex",
  vsqrtpd: "x m = 66 0f 51 vex",
  ...fused("213", 0xa8),
  ...fused("231", 0xb8),
  vroundps: "x m u8 = 66 0f 3a 08 vex",
  vroundpd: "x m u8 = 66 0f 3a 09 vex",
  vroundss: "x v m u8 = 66 0f 3a 0a vex",
  vroundsd: "x v m u8 = 66 0f 3a 0b vex",
  vrndscaleps: "x m u8 = 66 0f 3a 08 evex",
  vrndscaless: "x v m u8 = 66 0f 3a 0a evex",
  vrndscalesd: "x v m u8 = 66 0f 3a 0b evex w1",
  vucomiss: "x m = 0f 2e vex evex",
  vucomisd: "x m = 66 0f 2e vex evex w1",
  vandps: "x v m = 0f 54 vex evex",
  vorps: "x v m = 0f 56 vex evex",
  vxorps: "x v m = 0f 57 vex evex",

  vcvtdq2ps: "x m = 0f 5b vex evex",
  vcvtph2ps: "x m = 66 0f 38 13 vex evex",
  vcvttps2dq: "x m = f3 0f 5b vex evex",
  vcvtsi2ss: "x v m = f3 0f 2a vex evex wg",
  vcvtsi2sd: "x v m = f2 0f 2a vex evex wg",
  vcvttss2si: "r m = f3 0f 2c vex evex wg",
  vcvttsd2si: "r m = f2 0f 2c vex evex wg",
  vcvtss2sd: "x v m = f3 0f 5a vex evex",
  vcvtsd2ss: "x v m = f2 0f 5a vex evex w1",

  vpaddw: "x v m = 66 0f fd vex evex",
  vpaddd: "x v m = 66 0f fe vex evex",
  vpsubd: "x v m = 66 0f fa vex evex",
  vpaddq: "x v m = 66 0f d4 vex",
  vpsubq: "x v m = 66 0f fb vex",
  vpmulld: "x v m = 66 0f 38 40 vex evex",
  vpmaddubsw: "x v m = 66 0f 38 04 vex evex",
  vpmaddwd: "x v m = 66 0f f5 vex evex",
  vpdpbusd: "x v m = 66 0f 38 50 evex",
  vpdpwssd: "x v m = 66 0f 38 52 evex",
  vpminsd: "x v m = 66 0f 38 39 vex evex",
  vpmaxsd: "x v m = 66 0f 38 3d vex evex",
  vpslld: "v m u8 = 66 0f 72 /6 vex evex",
  vpsrld: "v m u8 = 66 0f 72 /2 vex evex",
  vpsrad: "v m u8 = 66 0f 72 /4 vex evex",
  vpsllvd: "x v m = 66 0f 38 47 vex evex",
  vpsrlvd: "x v m = 66 0f 38 45 vex evex",
  vpsravd: "x v m = 66 0f 38 46 vex evex",
  vpcmpeqd: "x v m = 66 0f 76 vex",
  vpcmpgtd: "x v m = 66 0f 66 vex",
  vpcmpeqq: "x v m = 66 0f 38 29 vex",
  vpcmpgtq: "x v m = 66 0f 38 37 vex",
  vpcmpd: "x v m u8 = 66 0f 3a 1f evex",

  vblendvps: "x v m s = 66 0f 3a 4a vex",
  vblendmps: "x v m = 66 0f 38 65 evex",
  vmovmskps: "r m = 0f 50 vex",
  vpmovd2m: "x m = f3 0f 38 39 evex",
  vpmovm2d: "x m = f3 0f 38 38 evex",
  kmovw: "x m = 0f 92 vex | r m = 0f 93 vex",
  vpermilps: "x m u8 = 66 0f 3a 04 vex evex",
  vperm2f128: "x v m u8 = 66 0f 3a 06 vex",
  vextractf128: "m x u8 = 66 0f 3a 19 vex",
  vshuff32x4: "x v m u8 = 66 0f 3a 23 evex",
};

const parsed = new Map<string, readonly Form[]>();

export function formsOf(mnemonic: string): readonly Form[] {
  let forms = parsed.get(mnemonic);
  if (!forms) {
    forms = present(INSTRUCTIONS[mnemonic], `instruction ${mnemonic}`).split("|").map(parseForm);
    parsed.set(mnemonic, forms);
  }
  return forms;
}

function parseForm(text: string): Form {
  const [operands, words] = text.split("=").map((part) => part.split(" ").filter(Boolean));
  const bytes = words.filter((word) => /^[0-9a-f]{2}$/.test(word)).map((word) => Number.parseInt(word, 16));
  const prefix = [0x66, 0xf0, 0xf2, 0xf3].includes(bytes[0]) ? bytes.shift() : undefined;
  const escaped = bytes.length === 3 && (bytes[1] === 0x38 || bytes[1] === 0x3a);
  const map = escaped ? (bytes[1] === 0x38 ? 2 : 3) : Number(bytes.length > 1);
  // What follows the escape is the opcode. Only xgetbv has two bytes of it.
  const opcode = bytes.slice(escaped ? 2 : map).reduce((code, byte) => code * 256 + byte);
  const extension = words.find((word) => word.startsWith("/"));
  return {
    operands: operands.map((slot) => ({ letter: slot[0], bits: Number(slot.slice(1)) })),
    prefix,
    map,
    opcode,
    extension: extension ? Number(extension[1]) : undefined,
    vex: words.includes("vex"),
    evex: words.includes("evex"),
    width: (["w1", "wg", "d64"] as const).find((flag) => words.includes(flag)),
  };
}
