/** Look-ups in the generated tables. Each enumeration is unpacked when it is first needed. */

import { EXTENDED_SETS, MASKS, VALUES } from "./tables.ts";

/** A place for operands: one kind, or a pair of them. */
export interface Slot {
  /** `id`, `word`, `string`, `number`, `extended` or the name of an enumeration. */
  readonly kinds: readonly string[];
  readonly optional: boolean;
  readonly repeated: boolean;
}

export interface Enumerant {
  readonly name: string;
  readonly value: number;
  /** Whether an instruction starts with the id of a type, and whether it then has its own. */
  readonly hasType: boolean;
  readonly hasResult: boolean;
  /** The operands that follow. */
  readonly slots: readonly Slot[];
}

export function slotOf(text: string): Slot {
  const optional = text.endsWith("?") || text.endsWith("*");
  return { kinds: (optional ? text.slice(0, -1) : text).split("+"), optional, repeated: text.endsWith("*") };
}

export class Enumeration {
  private readonly byName: Map<string, Enumerant> = new Map();
  /** Of several names for one value, the first. */
  private readonly byValue: Map<number, Enumerant> = new Map();
  private readonly isMask: boolean;

  constructor(table: string, isMask: boolean) {
    this.isMask = isMask;
    for (const entry of table.trim().split(/\s/)) {
      const [name, value, ...operands] = entry.split(",");
      const [hasType, hasResult] = [operands.includes("type"), operands.includes("result")];
      const slots = operands.slice(Number(hasType) + Number(hasResult)).map(slotOf);
      const enumerant = { name, value: Number(value), hasType, hasResult, slots };
      this.byName.set(name, enumerant);
      if (!this.byValue.has(enumerant.value)) this.byValue.set(enumerant.value, enumerant);
    }
  }

  named(name: string): Enumerant | undefined {
    return this.byName.get(name);
  }

  /** The value of a name, or of a mask's names between bars. */
  encode(text: string): number | undefined {
    if (!this.isMask) return this.named(text)?.value;
    const parts = text.split("|").map((name) => this.named(name));
    return parts.every((part) => part !== undefined) ? parts.reduce((all, { value }) => all | value, 0) : undefined;
  }

  /** A mask has an enumerant for each bit, from the lowest up, which is also the order of their operands. */
  decode(value: number): Enumerant[] | undefined {
    const values = this.isMask && value !== 0 ? bitsOf(value) : [value];
    const parts = values.map((each) => this.byValue.get(each));
    return parts.every((part) => part !== undefined) ? parts : undefined;
  }
}

function bitsOf(mask: number): number[] {
  const bits: number[] = [];
  for (let rest = mask; rest !== 0; rest &= rest - 1) bits.push((rest & -rest) >>> 0);
  return bits;
}

/** SPV_KHR_cooperative_matrix, which is newer than the grammar that the tables come from. */
const ADDITIONS: Readonly<Record<string, string>> = {
  Op: `OpTypeCooperativeMatrixKHR,4456,result,id,id,id,id,id OpCooperativeMatrixLoadKHR,4457,type,result,id,id,id?,MemoryAccess?
OpCooperativeMatrixStoreKHR,4458,id,id,id,id?,MemoryAccess? OpCooperativeMatrixMulAddKHR,4459,type,result,id,id,id
OpCooperativeMatrixLengthKHR,4460,type,result,id`,
  Capability: "CooperativeMatrixKHR,6022",
};

const unpacked = new Map<string, Enumeration>();

export function enumerationNamed(name: string): Enumeration | undefined {
  if (!unpacked.has(name)) {
    const table = [VALUES, MASKS, EXTENDED_SETS].find((each) => Object.hasOwn(each, name));
    if (table) unpacked.set(name, new Enumeration(`${table[name]} ${ADDITIONS[name] ?? ""}`, table === MASKS));
  }
  return unpacked.get(name);
}

export const CORE: Enumeration = enumerationNamed("Op") as Enumeration;

export const isExtendedSet = (name: string): boolean => Object.hasOwn(EXTENDED_SETS, name);

/** Such a set changes nothing that a module does, and its instructions take only ids. */
export const isNonSemantic = (name: string): boolean => name.startsWith("NonSemantic.");
