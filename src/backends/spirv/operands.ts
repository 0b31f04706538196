/** Reads an instruction's operands as the grammar directs, whether from a binary or from the arguments of a call. */

import { present } from "../../error.ts";
import {
  type Enumerant,
  type Enumeration,
  enumerationNamed,
  isExtendedSet,
  isNonSemantic,
  type Slot,
  slotOf,
} from "./grammar.ts";
import { type Definitions, type Id, type NumberType, numberTypeOf, type Operand, typeOf } from "./module.ts";
import { REVISION } from "./tables.ts";

/** Each reading method takes the next operand, and is called only while there are `more`. */
export interface OperandSource {
  more(): boolean;
  word(): number;
  string(): Operand;
  number(type: NumberType): bigint;
  enumerant(enumeration: Enumeration, name: string): number;
  fail(problem: string): never;
}

const ANY_IDS: Slot = slotOf("id*");

export function readOperands(
  { slots }: Enumerant,
  type: Id | undefined,
  source: OperandSource,
  definitions: Definitions,
): Operand[] {
  const operands: Operand[] = [];
  // The next slot is on top. An enumerant pushes its own, and no input can make a stack of calls overflow.
  const pending = slots.toReversed();

  const enumerant = (name: string): Operand => {
    const enumeration = present(enumerationNamed(name), name);
    const value = source.enumerant(enumeration, name);
    const parts = enumeration.decode(value) ?? source.fail(`${value} is no ${name} in ${REVISION}`);
    pending.push(...parts.flatMap((part) => part.slots).reverse());
    return { kind: "enumerant", enumeration: name, value: parts.map((part) => part.name).join("|") };
  };

  /** A constant's literal has the constant's type, and a case's that of the selector. */
  const number = (): Operand => {
    const declared = type === undefined ? typeOf(definitions, operands[0].value as Id) : definitions.get(type);
    const literalType = numberTypeOf(declared) ?? source.fail("its literal needs an integer or float type");
    const { kind, width } = literalType;
    const known = kind === "float" ? [16, 32, 64].includes(width) : width >= 1 && width <= 64;
    if (!known) source.fail(`its literal has ${width} bits`);
    return { kind: "number", type: literalType, value: source.number(literalType) };
  };

  const extended = (): Operand => {
    const imported = definitions.get(operands[0].value as Id);
    if (imported?.opcode !== "OpExtInstImport") source.fail(`%${operands[0].value} is no imported instruction set`);
    const set = String(imported.operands[0].value);
    if (isExtendedSet(set)) return enumerant(set);
    if (!isNonSemantic(set)) source.fail(`${JSON.stringify(set)} is no instruction set of Vulkan's`);
    pending.push(ANY_IDS);
    return { kind: "word", value: source.word() };
  };

  const read = (kind: string): Operand => {
    if (!source.more()) source.fail(`operand ${operands.length + 1} (${kind}) is missing`);
    if (kind === "id" || kind === "word") return { kind, value: source.word() };
    if (kind === "string") return source.string();
    if (kind === "number") return number();
    return kind === "extended" ? extended() : enumerant(kind);
  };

  for (let slot = pending.pop(); slot; slot = pending.pop()) {
    if (slot.optional && !source.more()) continue;
    if (slot.repeated) pending.push(slot);
    for (const kind of slot.kinds) operands.push(read(kind));
  }
  if (source.more()) source.fail("it has too many operands");
  return operands;
}
