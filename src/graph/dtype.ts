/** Element types. */

export type DType = "bool" | `${"int" | "uint"}${8 | 16 | 32 | 64}` | "float16" | "bfloat16" | "float32" | "float64";

export type DTypeKind = "bool" | "signed" | "unsigned" | "float";

const DTYPE_TABLE: Readonly<Record<DType, { readonly kind: DTypeKind; readonly bytes: number }>> = {
  bool: { kind: "bool", bytes: 1 },
  int8: { kind: "signed", bytes: 1 },
  int16: { kind: "signed", bytes: 2 },
  int32: { kind: "signed", bytes: 4 },
  int64: { kind: "signed", bytes: 8 },
  uint8: { kind: "unsigned", bytes: 1 },
  uint16: { kind: "unsigned", bytes: 2 },
  uint32: { kind: "unsigned", bytes: 4 },
  uint64: { kind: "unsigned", bytes: 8 },
  float16: { kind: "float", bytes: 2 },
  bfloat16: { kind: "float", bytes: 2 },
  float32: { kind: "float", bytes: 4 },
  float64: { kind: "float", bytes: 8 },
};

export const DTYPES: readonly DType[] = Object.keys(DTYPE_TABLE) as DType[];

export const kindOf = (dtype: DType): DTypeKind => DTYPE_TABLE[dtype].kind;
export const bytesOf = (dtype: DType): number => DTYPE_TABLE[dtype].bytes;
export const isFloat = (dtype: DType): boolean => kindOf(dtype) === "float";
export const isInteger = (dtype: DType): boolean => kindOf(dtype) === "signed" || kindOf(dtype) === "unsigned";
/** Whether JavaScript holds an element as a bigint. */
export const isBigInt = (dtype: DType): boolean => dtype === "int64" || dtype === "uint64";
export const isHalf = (dtype: DType): boolean => dtype === "float16" || dtype === "bfloat16";

/** The least and greatest values of an integer or boolean dtype. */
export function integerRange(dtype: DType): readonly [bigint, bigint] {
  if (dtype === "bool") return [0n, 1n];
  const count = 1n << BigInt(8 * bytesOf(dtype));
  return kindOf(dtype) === "signed" ? [-count / 2n, count / 2n - 1n] : [0n, count - 1n];
}
