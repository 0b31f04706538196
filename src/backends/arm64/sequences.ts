/** What takes several A64 instructions, with branches or with registers that nothing may come between. */

import {
  general,
  type Immediate,
  immediate,
  instruction,
  type Label,
  type Line,
  label,
  type Memory,
  memory,
  type Register,
} from "../machine/assembly.ts";
import { fitsTwelve, reaches } from "./encode.ts";
import { CONDITIONS, IP0, IP1, LR, SPARE } from "./instructions.ts";

export const conditionCode = (name: string): Immediate => immediate(CONDITIONS.indexOf(name));

let labelCount = 0;
export const localLabel = (): Label => label(`.Ls${labelCount++}`);

/** Sixteen bits at a time, from all zeros or all ones, whichever leaves less to do. */
export function moveImmediate(to: Register, value: number | bigint): Line[] {
  const quarters = Array.from({ length: to.bits / 16 }, (_, i) =>
    Number(BigInt.asUintN(16, BigInt(value) >> BigInt(16 * i))),
  );
  const count = (pattern: number): number => quarters.filter((quarter) => quarter === pattern).length;
  const background = count(0xffff) > count(0) ? 0xffff : 0;
  const [first = 0, ...rest] = [...quarters.keys()].filter((i) => quarters[i] !== background);
  return [
    instruction(background ? "movn" : "movz", to, immediate((first << 16) | (quarters[first] ^ background))),
    ...rest.map((i) => instruction("movk", to, immediate((i << 16) | quarters[i]))),
  ];
}

/** Puts an address in `IP0`. */
function addressOf({ base, displacement }: Memory): Line[] {
  const [to, from] = [general(IP0), general(base as number)];
  if (fitsTwelve(displacement)) return [instruction("add #", to, from, immediate(displacement))];
  return [...moveImmediate(to, displacement), instruction("add far", to, from, to)];
}

/** A load, a store or a prefetch, at any offset. */
export function access(mnemonic: string, registers: readonly Register[], address: Memory): Line[] {
  if (reaches(address)) return [instruction(mnemonic, ...registers, address)];
  const low = memory(IP0, address.displacement % 4096, address.bits);
  const near = reaches(low) ? low : memory(IP0, 0, address.bits);
  return [
    ...addressOf({ ...address, displacement: address.displacement - near.displacement }),
    instruction(mnemonic, ...registers, near),
  ];
}

/** Nothing has masked loads, so the first `count` lanes are moved one by one. */
function lanes(mnemonic: "ld1" | "st1", vector: Register, address: Memory, count: Register | Immediate): Line[] {
  const lane = (i: number): Line => instruction(`${mnemonic} ${i}`, vector, general(IP0));
  // Stale lanes could be subnormal, which some processors are slow on.
  const start = [...addressOf(address), ...(mnemonic === "ld1" ? [instruction("zero", vector)] : [])];
  if (count.kind === "immediate") return [...start, ...Array.from({ length: Number(count.value) }, (_, i) => lane(i))];
  const end = localLabel();
  const unlessDone = (i: number): Line[] => [
    instruction("cmp #", count, immediate(i)),
    instruction("b if", conditionCode("le"), end),
    lane(i),
  ];
  return [...start, lane(0), ...[1, 2, 3].flatMap(unlessDone), end];
}

/**
 * The old value comes in `SPARE`. An acquiring load and a releasing store are sequentially consistent with each other and with
 * `ldar` and `stlr`, and every processor has them.
 */
function exclusively(address: Memory, change: (old: Register, giveUp: Label) => readonly [Line[], Register]): Line[] {
  const [again, end, old] = [localLabel(), localLabel(), general(SPARE, address.bits)];
  const [lines, replacement] = change(old, end);
  const [size, failed] = [address.bits === 64 ? "x" : "w", general(STATUS, 32)];
  return [
    ...addressOf(address),
    again,
    instruction(`ldaxr ${size}`, old, general(IP0)),
    ...lines,
    instruction(`stlxr ${size}`, failed, replacement, general(IP0)),
    instruction("cbnz", failed, again),
    end,
  ];
}

/** The register for the return address, which a function has saved by now. */
const STATUS = LR;

const ordered = (mnemonic: string, register: Register, address: Memory): Line[] => [
  ...addressOf(address),
  instruction(`${mnemonic} ${address.bits === 64 ? "x" : "w"}`, register, general(IP0)),
];

/** Selection names these as if they were instructions. */
export const SEQUENCES: Readonly<Record<string, (...operands: never[]) => Line[]>> = {
  "load lanes": (vector: Register, address: Memory, count: Register | Immediate) =>
    lanes("ld1", vector, address, count),
  "store lanes": (vector: Register, address: Memory, count: Register | Immediate) =>
    lanes("st1", vector, address, count),
  "atomic load": (address: Memory) => ordered("ldar", general(SPARE, address.bits), address),
  "atomic store": (address: Memory, value: Register) => ordered("stlr", value, address),
  "atomic add": (address: Memory, term: Register) =>
    exclusively(address, (old) => [[instruction("add", general(IP1, old.bits), old, term)], general(IP1, old.bits)]),
  "atomic compareExchange": (address: Memory, expected: Register, replacement: Register) =>
    exclusively(address, (old, giveUp) => [
      [instruction("cmp", old, expected), instruction("b if", conditionCode("ne"), giveUp)],
      replacement,
    ]),
};
