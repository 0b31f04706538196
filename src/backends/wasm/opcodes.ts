/** The WebAssembly instructions that we emit, by their names in the text format. */

/** Consecutive opcodes from `first`, with `_` for one that we do not use. */
const run = (prefix: readonly number[], first: number, family: string, names: string): [string, number[]][] =>
  names.split(" ").flatMap((name, i): [string, number[]][] => {
    const opcode = prefix.length > 0 ? unsigned(first + i) : [first + i];
    return name === "_" ? [] : [[family + name, [...prefix, ...opcode]]];
  });

export function unsigned(value: number): number[] {
  return value < 0x80 ? [value] : [(value % 0x80) | 0x80, ...unsigned(Math.floor(value / 0x80))];
}

export function signed(value: bigint): number[] {
  const [low, rest] = [Number(value & 0x7fn), value >> 7n];
  return rest === (low & 0x40 ? -1n : 0n) ? [low] : [low | 0x80, ...signed(rest)];
}

const [CORE, SATURATING, SIMD, ATOMIC] = [[], [0xfc], [0xfd], [0xfe]];

const INTEGER_COMPARISONS = "eqz eq ne lt_s lt_u gt_s _ le_s le_u";
const INTEGER_ARITHMETIC = "add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u";
const FLOAT_COMPARISONS = "eq ne lt _ le";
const FLOAT_ARITHMETIC = "abs neg ceil floor trunc nearest sqrt add sub mul div";
const VECTOR_ARITHMETIC = "abs neg _ sqrt add sub mul div _ _ pmin pmax";

export const OPCODES: ReadonlyMap<string, readonly number[]> = new Map([
  ...run(CORE, 0x03, "", "loop if else _ _ _ _ _ end _ br_if _ return call call_indirect"),
  ...run(CORE, 0x1a, "", "drop select"),
  ...run(CORE, 0x20, "local.", "get set"),
  ...run(CORE, 0x28, "", "i32.load i64.load f32.load f64.load i32.load8_s i32.load8_u i32.load16_s i32.load16_u"),
  ...run(CORE, 0x36, "", "i32.store i64.store f32.store f64.store i32.store8 i32.store16"),
  ...run(CORE, 0x41, "", "i32.const i64.const f32.const f64.const"),
  ...run(CORE, 0x45, "i32.", INTEGER_COMPARISONS),
  ...run(CORE, 0x50, "i64.", INTEGER_COMPARISONS),
  ...run(CORE, 0x5b, "f32.", FLOAT_COMPARISONS),
  ...run(CORE, 0x61, "f64.", FLOAT_COMPARISONS),
  ...run(CORE, 0x6a, "i32.", INTEGER_ARITHMETIC),
  ...run(CORE, 0x7c, "i64.", INTEGER_ARITHMETIC),
  ...run(CORE, 0x8b, "f32.", FLOAT_ARITHMETIC),
  ...run(CORE, 0x99, "f64.", FLOAT_ARITHMETIC),
  ...run(CORE, 0xa7, "", "i32.wrap_i64 _ _ _ _ i64.extend_i32_s i64.extend_i32_u"),
  ...run(CORE, 0xb2, "f32.", "convert_i32_s _ convert_i64_s _ demote_f64"),
  ...run(CORE, 0xb7, "f64.", "convert_i32_s _ convert_i64_s _ promote_f32"),
  ...run(CORE, 0xbc, "", "i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64"),
  ...run(SATURATING, 0, "i32.", "trunc_sat_f32_s _ trunc_sat_f64_s"),
  ...run(SATURATING, 4, "i64.", "trunc_sat_f32_s _ trunc_sat_f64_s"),

  ...run(
    SIMD,
    0x00,
    "v128.",
    "load load8x8_s load8x8_u load16x4_s load16x4_u _ _ _ _ load32_splat load64_splat store const",
  ),
  ...run(SIMD, 0x0d, "", "i8x16.shuffle _ _ _ i32x4.splat i64x2.splat f32x4.splat f64x2.splat"),
  ...run(SIMD, 0x1b, "", "i32x4.extract_lane _ i64x2.extract_lane _ f32x4.extract_lane _ f64x2.extract_lane"),
  ...run(SIMD, 0x37, "i32x4.", "eq ne lt_s _ _ _ le_s"),
  ...run(SIMD, 0x41, "f32x4.", FLOAT_COMPARISONS),
  ...run(SIMD, 0x47, "f64x2.", FLOAT_COMPARISONS),
  ...run(SIMD, 0x4e, "v128.", "and _ or xor bitselect any_true"),
  ...run(SIMD, 0x58, "v128.", "store8_lane store16_lane store32_lane store64_lane load32_zero"),
  ...run(SIMD, 0x67, "f32x4.", "ceil floor trunc nearest"),
  ...run(SIMD, 0x74, "f64x2.", "ceil floor _ _ _ _ trunc"),
  ...run(SIMD, 0x94, "f64x2.", "nearest"),
  ...run(SIMD, 0x87, "i16x8.", "extend_low_i8x16_s _ extend_low_i8x16_u _ _ _ _ add"),
  ...run(
    SIMD,
    0xa7,
    "i32x4.",
    "extend_low_i16x8_s _ extend_low_i16x8_u _ shl shr_s shr_u add _ _ sub _ _ _ mul min_s _ max_s _ dot_i16x8_s",
  ),
  ...run(SIMD, 0xce, "i64x2.", "add _ _ sub _ _ _ _ eq ne lt_s _ le_s"),
  ...run(SIMD, 0xe0, "f32x4.", VECTOR_ARITHMETIC),
  ...run(SIMD, 0xec, "f64x2.", VECTOR_ARITHMETIC),
  ...run(SIMD, 0xf8, "", "i32x4.trunc_sat_f32x4_s _ f32x4.convert_i32x4_s"),
  ...run(SIMD, 0x105, "", "f32x4.relaxed_madd _ f64x2.relaxed_madd"),
  ...run(SIMD, 0x112, "i16x8.", "relaxed_dot_i8x16_i7x16_s"),

  ...run(ATOMIC, 0x00, "memory.atomic.", "notify wait32"),
  ...run(ATOMIC, 0x10, "", "i32.atomic.load i64.atomic.load _ _ _ _ _ i32.atomic.store i64.atomic.store"),
  ...run(ATOMIC, 0x1e, "", "i32.atomic.rmw.add i64.atomic.rmw.add"),
  ...run(ATOMIC, 0x48, "", "i32.atomic.rmw.cmpxchg i64.atomic.rmw.cmpxchg"),
]);
