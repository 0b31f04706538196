/** The WebAssembly back end: a module of SSA functions becomes a binary that imports `env.memory`. */

import { present } from "../../error.ts";
import { MAX_PAGES, type WasmFeatures } from "../../image/target.ts";
import type { Module, Target } from "../../ssa/ssa.ts";
import { OPCODES, unsigned } from "./opcodes.ts";
import { type LocalType, translateFunction, type WasmFunction, type WasmLinkage } from "./translate.ts";

/** An engine on x86-64 keeps two of the sixteen vector registers for itself. */
export const SIMD128: Target = {
  lanes: 4,
  registers: 14,
  wide: { lanes: 2, registers: 14 },
  word: "i32",
  partialNarrowAccess: true,
  quadSumBits: 0,
  quadsAreSigned: false,
  dotsOctets: false,
  dotsBytePairs: false,
  loadsHalves: false,
  accumulatesDots: false,
  prefetches: false,
  waits: true,
};

export const RELAXED_SIMD128: Target = { ...SIMD128, dotsBytePairs: true };

/** On Arm an engine keeps four of the 32. */
export const ARM_REGISTERS = 28;

const MAX_ARITY = 8;
const TYPE_CODES: Readonly<Record<LocalType, number>> = { i32: 0x7f, i64: 0x7e, f32: 0x7d, f64: 0x7c, v128: 0x7b };
const SECTION = { custom: 0, type: 1, import: 2, function: 3, table: 4, export: 7, element: 9, code: 10 } as const;

export function compileWasm(module: Module, features: WasmFeatures): Uint8Array<ArrayBuffer> {
  const { functions, exports } = module;
  const linkage = link(module, features);
  const signature = (arity: number): number[] => [
    0x60,
    ...list(Array(arity).fill([TYPE_CODES.i32])),
    1,
    TYPE_CODES.i32,
  ];
  const limits = features.sharedMemory ? [3, 1, ...unsigned(MAX_PAGES)] : [0, 1];
  const indices = functions.map((_, index) => unsigned(index));
  const functionNames = list(functions.map((fn, index) => [...indices[index], ...name(fn.name)]));
  const sections: [number, number[]][] = [
    [SECTION.type, list(Array.from({ length: MAX_ARITY + 1 }, (_, arity) => signature(arity)))],
    [SECTION.import, list([[...name("env"), ...name("memory"), 2, ...limits]])],
    [SECTION.function, list(functions.map(({ parameters }) => [parameters.length]))],
    [SECTION.table, list([[0x70, 0, ...unsigned(functions.length)]])],
    [SECTION.export, list(exports.map((fn) => [...name(fn.name), 0, ...indices[linkage.indexOf(fn)]]))],
    // The table starts at `i32.const 0` and holds every function.
    [SECTION.element, list([[0, 0x41, 0, 0x0b, ...list(indices)]])],
    [SECTION.code, list(functions.map((fn) => sized(encodeBody(translateFunction(fn, linkage)))))],
    // Profilers show these names.
    [SECTION.custom, [...name("name"), 1, ...sized(functionNames)]],
  ];
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  return Uint8Array.from(header.concat(...sections.map(([id, content]) => [id].concat(sized(content)))));
}

export function listWasm(module: Module, features: WasmFeatures): string {
  const linkage = link(module, features);
  const lines = module.functions.flatMap((fn) => {
    const { locals, instructions } = translateFunction(fn, linkage);
    let depth = 1;
    const body = instructions.slice(0, -1).map(({ name, text }) => {
      if (name === "end" || name === "else") depth--;
      const line = "  ".repeat(depth) + (text === undefined ? name : `${name} ${text}`);
      if (name === "if" || name === "else" || name === "loop") depth++;
      return line;
    });
    return [
      `(func $${fn.name} (param${" i32".repeat(fn.parameters.length)}) (result i32) (local ${locals.join(" ")})`,
      ...body,
      ")",
    ];
  });
  return lines.join("\n");
}

function link({ functions }: Module, { relaxedSimd }: WasmFeatures): WasmLinkage {
  const indices = new Map(functions.map((fn, index) => [fn, index]));
  return { relaxedSimd, indexOf: (fn) => present(indices.get(fn), `function ${fn.name}`) };
}

function encodeBody({ locals, instructions }: WasmFunction): number[] {
  const bytes = list(locals.map((type) => [1, TYPE_CODES[type]]));
  for (const { name, immediates } of instructions) {
    for (const byte of present(OPCODES.get(name), name)) bytes.push(byte);
    for (const byte of immediates) bytes.push(byte);
  }
  return bytes;
}

/** A loop, since `flat` is several times slower and a spread overflows the stack. */
function list(items: readonly (readonly number[])[]): number[] {
  const bytes = unsigned(items.length);
  for (const item of items) for (let i = 0; i < item.length; i++) bytes.push(item[i]);
  return bytes;
}

const sized = (bytes: readonly number[]): number[] => unsigned(bytes.length).concat(bytes);
const name = (text: string): number[] => sized([...new TextEncoder().encode(text)]);
