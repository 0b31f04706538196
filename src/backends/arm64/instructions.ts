/**
 * The A64 instructions that we use, from the Arm Architecture Reference Manual. A form is its text, with a placeholder for each
 * operand in order, and its encoding with all of their fields zero.
 *
 * A register's placeholder is a class and then a field: `d` at bit 0, `n` at 5, `a` at 10 or `m` at 16.
 * - `R` is a general register of its operand's width. If the first is of 64 bits, bit 31 is set. `W` and `X` have one width.
 * - `F` is a scalar float of its operand's width. If the first is of 64 bits, bit 22 is set. `S`, `D` and `Q` have one width.
 * - `V` is a vector. `Vb` is one that goes in both `n` and `m`.
 *
 * The others are in braces: see `encode.ts`. General register 31 is always the stack pointer, and the forms that need the zero
 * register have it built in.
 */

export type Form = readonly [text: string, encoding: number];

const family = (text: string, encodings: Readonly<Record<string, number>>, suffix = ""): Record<string, Form> =>
  Object.fromEntries(
    Object.entries(encodings).map(([mnemonic, encoding]) => [mnemonic + suffix, [`${mnemonic} ${text}`, encoding]]),
  );

/** Loads and stores. The top two bits of most give the size. */
const TRANSFERS: Readonly<Record<string, Form>> = {
  ...family("Wd, {address}", {
    ldrb: 0x39400000,
    ldrsb: 0x39c00000,
    ldrh: 0x79400000,
    ldrsh: 0x79c00000,
    strb: 0x39000000,
    strh: 0x79000000,
  }),
  ...family("Wd, {address}", { ldr: 0xb9400000, str: 0xb9000000 }, " w"),
  ...family("Xd, {address}", { ldr: 0xf9400000, str: 0xf9000000 }, " x"),
  ...family("Sd, {address}", { ldr: 0xbd400000, str: 0xbd000000 }, " s"),
  ...family("Dd, {address}", { ldr: 0xfd400000, str: 0xfd000000 }, " d"),
  ...family("Qd, {address}", { ldr: 0x3dc00000, str: 0x3d800000 }, " q"),
  "prfm 1": ["prfm pldl1keep, {address}", 0xf9800000],
  "prfm 2": ["prfm pldl2keep, {address}", 0xf9800002],
  "ld1 1": ["ld1 {Vd.s}[1], [Xn], #4", 0x0ddf9000],
  "ld1 2": ["ld1 {Vd.s}[2], [Xn], #4", 0x4ddf8000],
  "ld1 3": ["ld1 {Vd.s}[3], [Xn], #4", 0x4ddf9000],
  "ld1 0": ["ld1 {Vd.s}[0], [Xn], #4", 0x0ddf8000],
  "st1 0": ["st1 {Vd.s}[0], [Xn], #4", 0x0d9f8000],
  "st1 1": ["st1 {Vd.s}[1], [Xn], #4", 0x0d9f9000],
  "st1 2": ["st1 {Vd.s}[2], [Xn], #4", 0x4d9f8000],
  "st1 3": ["st1 {Vd.s}[3], [Xn], #4", 0x4d9f9000],
  ...family("Wd, [Xn]", { ldar: 0x88dffc00, stlr: 0x889ffc00, ldaxr: 0x885ffc00 }, " w"),
  ...family("Xd, [Xn]", { ldar: 0xc8dffc00, stlr: 0xc89ffc00, ldaxr: 0xc85ffc00 }, " x"),
  "stlxr w": ["stlxr Wm, Wd, [Xn]", 0x8800fc00],
  "stlxr x": ["stlxr Wm, Xd, [Xn]", 0xc800fc00],
};

const CONTROL: Readonly<Record<string, Form>> = {
  ...family("{far}", { b: 0x14000000, bl: 0x94000000 }),
  ...family("Xn", { br: 0xd61f0000, blr: 0xd63f0000 }),
  "b if": ["b.{whether} {near}", 0x54000000],
  cbnz: ["cbnz Wd, {near}", 0x35000000],
  adrp: ["adrp Xd, {page}", 0x90000000],
  "add low": ["add Xd, Xn, {low}", 0x91000000],
  "ldr low": ["ldr Qd, [Xn, {lowQuad}]", 0x3dc00000],
  ret: ["ret", 0xd65f03c0],
  nop: ["nop", 0xd503201f],
  isb: ["isb", 0xd5033fdf],
};

const INTEGERS: Readonly<Record<string, Form>> = {
  ...family("Rd, Rn, Rm", {
    add: 0x0b000000,
    sub: 0x4b000000,
    and: 0x0a000000,
    orr: 0x2a000000,
    eor: 0x4a000000,
    mul: 0x1b007c00,
  }),
  ...family("Rd, Rn, Rm", { sdiv: 0x1ac00c00, udiv: 0x1ac00800, lsl: 0x1ac02000, lsr: 0x1ac02400, asr: 0x1ac02800 }),
  ...family("Rd, Rn, {twelve}", { add: 0x11000000, sub: 0x51000000 }, " #"),
  ...family("Rn, {twelve}", { cmp: 0x7100001f, cmn: 0x3100001f }, " #"),
  ...family("Rd, {half}", { movz: 0x52800000, movn: 0x12800000, movk: 0x72800000 }),
  "lsl #": ["lsl Rd, Rn, {left}", 0x53000000],
  ...family("Rd, Rn, {right}", { lsr: 0x53000000, asr: 0x13000000 }, " #"),
  "add far": ["add Xd, Xn, Xm, uxtx", 0x8b206000],
  cmp: ["cmp Rn, Rm", 0x6b00001f],
  mov: ["mov Rd, Rm", 0x2a0003e0],
  neg: ["neg Rd, Rm", 0x4b0003e0],
  msub: ["msub Rd, Rn, Rm, Ra", 0x1b008000],
  sxtw: ["sxtw Xd, Wn", 0x93407c00],
  csel: ["csel Rd, Rn, Rm, {condition}", 0x1a800000],
  cset: ["cset Wd, {inverse}", 0x1a9f07e0],
};

const SCALAR_FLOATS: Readonly<Record<string, Form>> = {
  ...family("Fd, Fn, Fm", { fadd: 0x1e202800, fsub: 0x1e203800, fmul: 0x1e200800, fdiv: 0x1e201800 }),
  ...family("Fd, Fn", { fabs: 0x1e20c000, fneg: 0x1e214000, fsqrt: 0x1e21c000 }),
  ...family("Fd, Fn", { frintn: 0x1e244000, frintp: 0x1e24c000, frintm: 0x1e254000, frintz: 0x1e25c000 }),
  fmadd: ["fmadd Fd, Fn, Fm, Fa", 0x1f000000],
  fcmp: ["fcmp Fn, Fm", 0x1e202000],
  fcsel: ["fcsel Fd, Fn, Fm, {condition}", 0x1e200c00],
  fcvtzs: ["fcvtzs Rd, Fn", 0x1e380000],
  scvtf: ["scvtf Fd, Rn", 0x1e220000],
  "fcvt d": ["fcvt Dd, Sn", 0x1e22c000],
  "fcvt s": ["fcvt Sd, Dn", 0x1e624000],
  "fmov from": ["fmov Rd, Fn", 0x1e260000],
  "fmov to": ["fmov Fd, Rn", 0x1e270000],
};

const VECTORS: Readonly<Record<string, Form>> = {
  ...family(
    "Vd.4s, Vn.4s, Vm.4s",
    { fadd: 0x4e20d400, fsub: 0x4ea0d400, fmul: 0x6e20dc00, fdiv: 0x6e20fc00, fmla: 0x4e20cc00 },
    " v",
  ),
  ...family(
    "Vd.4s, Vn.4s, Vm.4s",
    { fmin: 0x4ea0f400, fmax: 0x4e20f400, fcmeq: 0x4e20e400, fcmge: 0x6e20e400, fcmgt: 0x6ea0e400 },
    " v",
  ),
  ...family(
    "Vd.4s, Vn.4s, Vm.4s",
    { add: 0x4ea08400, sub: 0x6ea08400, mul: 0x4ea09c00, smin: 0x4ea06c00, smax: 0x4ea06400, addp: 0x4ea0bc00 },
    " v",
  ),
  ...family(
    "Vd.4s, Vn.4s, Vm.4s",
    { cmeq: 0x6ea08c00, cmge: 0x4ea03c00, cmgt: 0x4ea03400, sshl: 0x4ea04400, ushl: 0x6ea04400 },
    " v",
  ),
  ...family(
    "Vd.16b, Vn.16b, Vm.16b",
    { and: 0x4e201c00, orr: 0x4ea01c00, eor: 0x6e201c00, bsl: 0x6e601c00, bit: 0x6ea01c00, bif: 0x6ee01c00 },
    " v",
  ),
  ...family(
    "Vd.4s, Vn.4s",
    { fabs: 0x4ea0f800, fneg: 0x6ea0f800, fsqrt: 0x6ea1f800, neg: 0x6ea0b800, scvtf: 0x4e21d800, fcvtzs: 0x4ea1b800 },
    " v",
  ),
  ...family(
    "Vd.4s, Vn.4s",
    { frintn: 0x4e218800, frintp: 0x4ea18800, frintm: 0x4e219800, frintz: 0x4ea19800, rev64: 0x4ea00800 },
    " v",
  ),
  ...family("Vd.4s, Vn.4s, {lanesRight}", { sshr: 0x4f000400, ushr: 0x6f000400 }),
  shl: ["shl Vd.4s, Vn.4s, {lanesLeft}", 0x4f005400],
  "mov v": ["mov Vd.16b, Vb.16b", 0x4ea01c00],
  "mvn v": ["mvn Vd.16b, Vn.16b", 0x6e205800],
  zero: ["movi Vd.2d, #0", 0x6f00e400],
  "ext 8": ["ext Vd.16b, Vn.16b, Vm.16b, #8", 0x6e004000],
  dup: ["dup Vd.4s, Wn", 0x4e040c00],
  "dup lane": ["dup Vd.4s, Vn.s[0]", 0x4e040400],
  umaxv: ["umaxv Sd, Vn.4s", 0x6eb0a800],
  "fmla lane": ["fmla Vd.4s, Vn.4s, Vm.s[0]", 0x4f801000],
  "fmul lane": ["fmul Vd.4s, Vn.4s, Vm.s[0]", 0x4f809000],
  "sdot v": ["sdot Vd.4s, Vn.16b, Vm.16b", 0x4e809400],
  "sdot lane": ["sdot Vd.4s, Vn.16b, Vm.4b[0]", 0x4f80e000],
  "smmla v": ["smmla Vd.4s, Vn.16b, Vm.16b", 0x4e80a400],
  ...family("Vd.2d, Vn.2d, Vm.2d", { zip1: 0x4ec03800, zip2: 0x4ec07800 }),
  smull: ["smull Vd.4s, Vn.4h, Vm.4h", 0x0e60c000],
  smull2: ["smull2 Vd.4s, Vn.8h, Vm.8h", 0x4e60c000],
  ...family("Vd.8h, Vn.8b", { sxtl: 0x0f08a400, uxtl: 0x2f08a400 }, " 8"),
  ...family("Vd.4s, Vn.4h", { sxtl: 0x0f10a400, uxtl: 0x2f10a400, fcvtl: 0x0e217800 }, " 16"),
  "xtn 8": ["xtn Vd.8b, Vn.8h", 0x0e212800],
  "xtn 16": ["xtn Vd.4h, Vn.4s", 0x0e612800],
};

/** The same forms for two lanes of 64 bits, which bit 22 chooses. Their names end in " 64". */
const WIDE_VECTORS: Readonly<Record<string, Form>> = {
  ...Object.fromEntries(
    "fadd fsub fmul fdiv fmla fmin fmax fcmeq fcmge fcmgt fabs fneg fsqrt frintn frintp frintm frintz add sub cmeq cmge cmgt"
      .split(" ")
      .map((name) => {
        const [text, encoding] = VECTORS[`${name} v`];
        return [`${name} v 64`, [text.replaceAll("4s", "2d"), encoding | (1 << 22)]];
      }),
  ),
  "dup 64": ["dup Vd.2d, Xn", 0x4e080c00],
  "dup lane 64": ["dup Vd.2d, Vn.d[0]", 0x4e080400],
  "fmla lane 64": ["fmla Vd.2d, Vn.2d, Vm.d[0]", 0x4fc01000],
  "fmul lane 64": ["fmul Vd.2d, Vn.2d, Vm.d[0]", 0x4fc09000],
};

export const FORMS: Readonly<Record<string, Form>> = {
  ...TRANSFERS,
  ...CONTROL,
  ...INTEGERS,
  ...SCALAR_FLOATS,
  ...VECTORS,
  ...WIDE_VECTORS,
};

/** In the order of their encodings, so that `code ^ 1` is the opposite condition. */
export const CONDITIONS: readonly string[] = "eq ne hs lo mi pl vs vc hi ls ge lt gt le".split(" ");

export const SP = 31;
/** The return address. */
export const LR = 30;
/** Never allocated. An address or a constant passes through these on its way into one instruction. */
export const [IP0, IP1] = [16, 17];
/** Never allocated either. What selection makes of one operation may use it, and a function's result comes in it. */
export const SPARE = 15;
