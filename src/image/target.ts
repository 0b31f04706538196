/** What a program is compiled for. It is plain data, so it can name another machine and be part of a cache's key. */

export type CompileTarget = CpuTarget | ShaderTarget | { readonly kind: "reference" };

export type CpuTarget = { readonly kind: "native"; readonly isa: IsaName } | WasmTarget;

/** By Node's name for the architecture. Each includes those before it. `TENSORKILN_ISA` takes these names. */
export const ISAS = { x64: ["avx2", "avx512", "avx512-vnni"], arm64: ["neon", "neon-dot", "neon-i8mm"] } as const;
export type Architecture = keyof typeof ISAS;
export type IsaName = (typeof ISAS)[Architecture][number];

export interface WasmTarget extends WasmFeatures {
  readonly kind: "wasm";
  /** The engine then has twice the vector registers. The code is right anywhere. */
  readonly isOnArm: boolean;
}

export interface WasmFeatures {
  readonly relaxedSimd: boolean;
  readonly sharedMemory: boolean;
}

/** Its fields come in one order, since a cache's key spells them. */
export const wasmTarget = ({ relaxedSimd, sharedMemory }: WasmFeatures, isOnArm: boolean): CpuTarget => ({
  kind: "wasm",
  relaxedSimd,
  sharedMemory,
  isOnArm,
});

/** The most pages in the memory that a module imports: all of a 32-bit address space. */
export const MAX_PAGES = 65536;

export interface ShaderTarget {
  readonly kind: "gpu";
  readonly features: GpuFeatures;
  readonly language: ShaderLanguage;
  /** Whether shaders report a loop that the driver has cut short. */
  readonly watchesLoops: boolean;
  /** Whether shaders count their own cycles. */
  readonly clocked: boolean;
}

export type ShaderLanguage = { readonly name: "wgsl" } | ({ readonly name: "spirv" } & SpirvFeatures);

/** What a driver allows, where the SSA leaves the translator a choice. */
export interface SpirvFeatures {
  /** `TimeAMD`, which needs 64-bit integers, or `OpReadClockKHR`. */
  readonly clock: "amd" | "khr";
  /** The widths of float for which the driver can be asked to keep signed zeros, infinities and NaN. */
  readonly signedZeroInfNanPreserve: readonly (32 | 64)[];
  /** Likewise for subnormal numbers. */
  readonly denormPreserve: readonly (32 | 64)[];
}

/** What a GPU can do. Where a feature is absent, no shader uses it. */
export interface GpuFeatures {
  /** The most threads in a workgroup: a power of two, and at least 128. */
  readonly threads: number;
  /** The words of shared memory in a workgroup, at least 4096. */
  readonly sharedWords: number;
  /** The most buffers in one shader, at least 8. */
  readonly bindings: number;
  readonly int64: boolean;
  readonly float64: boolean;
  readonly subgroups: boolean;
  /** Whether it has `addFloat`. */
  readonly floatAtomics: boolean;
  /** Whether it has `widenHalf`. */
  readonly widensHalves: boolean;
  /** Whether it has `dotQuads`, of signed bytes. */
  readonly dotsBytes: boolean;
  /** With these it has the matrix operations, and `packHalves`. */
  readonly matrixUnits?: MatrixUnits;
  /** Whether it has `cubeFace`. */
  readonly cubeFaces: boolean;
  /** How many of the low bits of `clock` count before it wraps, up to 32. With 0 there is no clock. */
  readonly clockBits: number;
}

/** A subgroup of this many threads multiplies float16 matrices of `rows` × `depth` and `depth` × `columns`, and sums in float32. */
export interface MatrixUnits {
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
  readonly subgroup: number;
}

/** What every GPU has. */
export const MINIMAL_FEATURES: GpuFeatures = {
  threads: 128,
  sharedWords: 4096,
  bindings: 8,
  int64: false,
  float64: false,
  subgroups: false,
  floatAtomics: false,
  widensHalves: false,
  dotsBytes: false,
  cubeFaces: false,
  clockBits: 0,
};
