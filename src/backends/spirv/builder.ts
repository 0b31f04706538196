/** Builds a module from instructions that come in any order of sections. Each is checked against the grammar. */

import { setFloat16 } from "@petamoriken/float16";
import { TensorkilnError } from "../../error.ts";
import { amdTypeFault } from "./amd.ts";
import { structuralFault } from "./completeness.ts";
import { CORE, type Enumerant, type Enumeration, isNonSemantic } from "./grammar.ts";
import { type Id, type Instruction, type Module, type NumberType, type Operand, type Version, wrap } from "./module.ts";
import { type OperandSource, readOperands } from "./operands.ts";

/** An id, a literal, or the name of an enumerant. A mask is its names between bars. */
export type Argument = number | bigint | string;

/** The sections of a module, up to its functions. */
const LAYOUT: readonly RegExp[] = [
  /^OpCapability$/,
  /^OpExtension$/,
  /^OpExtInstImport$/,
  /^OpMemoryModel$/,
  /^OpEntryPoint$/,
  /^OpExecutionMode/,
  /^Op(String|Source)/,
  /^Op(Member)?Name$/,
  /^OpModuleProcessed$/,
  /^Op(Group)?(Member)?Decorat/,
  /^Op(Type|Constant|SpecConstant)/,
];
const GLOBALS = LAYOUT.length - 1;
const FUNCTIONS = LAYOUT.length;

/** Asking twice for one of these gives the same one. Two aggregates may be alike and yet decorated differently. */
const UNIQUE = /^Op(Capability|Extension|ExtInstImport|Constant|Type(?!Struct|Array|RuntimeArray))/;

/** What the builder knows of an opcode. */
interface Form {
  readonly entry: Enumerant;
  /** -1 if it goes where the builder is: in the open function, or else among the globals. */
  readonly section: number;
  readonly unique: boolean;
}

const forms = new Map<string, Form>();

function formOf(opcode: string): Form {
  let form = forms.get(opcode);
  if (form === undefined) {
    const entry = CORE.named(opcode) ?? refuse(opcode, "there is no such instruction");
    form = { entry, section: LAYOUT.findIndex((section) => section.test(opcode)), unique: UNIQUE.test(opcode) };
    forms.set(opcode, form);
  }
  return form;
}

export class ModuleBuilder {
  private readonly version: Version;
  private readonly sections: readonly Instruction[][] = Array.from({ length: FUNCTIONS + 1 }, () => []);
  private readonly definitions: Map<Id, Instruction> = new Map();
  private readonly unique: Map<string, Id> = new Map();
  private bound = 1;
  private inFunction = false;

  /** The default is the newest version that Vulkan 1.1 takes. */
  constructor(version: Version = { major: 1, minor: 3 }) {
    this.version = version;
  }

  /** An id that may be used before `define` gives it a meaning, as labels are. */
  id(): Id {
    return this.bound++;
  }

  /**
   * Adds an instruction, with its operands in the order of the assembly language, and gives its id, or 0 if it has none.
   * Capabilities, extensions, imports, constants and all types but arrays and structures are added only once.
   */
  add(opcode: string, ...args: readonly Argument[]): Id {
    const form = formOf(opcode);
    const instruction = this.read(form, form.entry.hasResult ? this.bound : undefined, args);
    if (form.unique) {
      const key = keyOf(instruction);
      const known = this.unique.get(key);
      if (known !== undefined) return known;
      this.unique.set(key, instruction.result ?? 0);
    }
    this.place(form, instruction);
    return form.entry.hasResult ? this.id() : 0;
  }

  /** Adds an instruction whose id came from `id()`. */
  define(result: Id, opcode: string, ...args: readonly Argument[]): Id {
    const form = formOf(opcode);
    if (!form.entry.hasResult) refuse(opcode, "it has no result");
    if (!(result >= 1 && result < this.bound)) refuse(opcode, `%${result} did not come from id()`);
    if (this.definitions.has(result)) refuse(opcode, `%${result} is already defined`);
    this.place(form, this.read(form, result, args));
    return result;
  }

  /** The id of an extended instruction set, for `OpExtInst`. The extension that provides the set is declared with it. */
  import(set: string): Id {
    if (set.startsWith("SPV_")) this.add("OpExtension", set);
    else if (isNonSemantic(set)) this.add("OpExtension", "SPV_KHR_non_semantic_info");
    return this.add("OpExtInstImport", set);
  }

  finish(): Module {
    const module = { version: this.version, generator: 0, bound: this.bound, instructions: this.sections.flat() };
    const fault = structuralFault(module);
    return fault === undefined ? module : refuse("finish", fault);
  }

  private read({ entry }: Form, result: Id | undefined, args: readonly Argument[]): Instruction {
    const opcode = entry.name;
    const source = new Arguments(opcode, args);
    const type = entry.hasType ? source.word() : undefined;
    const instruction = { opcode, type, result, operands: readOperands(entry, type, source, this.definitions) };
    const fault = opcode === "OpExtInst" ? amdTypeFault(instruction, this.definitions) : undefined;
    return fault === undefined ? instruction : refuse(opcode, fault);
  }

  private place({ section }: Form, instruction: Instruction): void {
    const { opcode, result, operands } = instruction;
    if (opcode === "OpFunction") this.inFunction = true;
    const local = this.inFunction && (opcode !== "OpVariable" || operands[0].value === "Function");
    this.sections[section >= 0 ? section : local ? FUNCTIONS : GLOBALS].push(instruction);
    if (result !== undefined) this.definitions.set(result, instruction);
    if (opcode === "OpFunctionEnd") this.inFunction = false;
  }
}

const keyOf = ({ opcode, type, operands }: Instruction): string =>
  `${opcode} ${type} ${operands.map(({ value }) => value).join(" ")}`;

function refuse(where: string, problem: string): never {
  throw new TensorkilnError("argument", `ModuleBuilder: ${where}: ${problem}`);
}

class Arguments implements OperandSource {
  private readonly opcode: string;
  private readonly args: readonly Argument[];
  private position = 0;

  constructor(opcode: string, args: readonly Argument[]) {
    this.opcode = opcode;
    this.args = args;
  }

  more(): boolean {
    return this.position < this.args.length;
  }

  word(): number {
    const value = this.args[this.position++];
    return typeof value === "number" && value === value >>> 0 ? value : this.mismatch("an id or a 32-bit literal");
  }

  string(): Operand {
    const value = this.args[this.position++];
    return typeof value === "string" ? { kind: "string", value } : this.mismatch("a string");
  }

  /** An integer may be given signed or unsigned, whichever its type is. */
  number(type: NumberType): bigint {
    const value = this.args[this.position++];
    const { kind, width } = type;
    if (kind === "float") return typeof value === "number" ? floatBits(value, width) : this.mismatch("a number");
    const integer = typeof value === "bigint" || Number.isSafeInteger(value) ? BigInt(value) : undefined;
    const fits = integer !== undefined && integer >= -(2 ** (width - 1)) && integer < 2 ** width;
    return fits ? wrap(type, integer) : this.mismatch(`an integer of ${width} bits`);
  }

  enumerant(enumeration: Enumeration, name: string): number {
    const value = this.args[this.position];
    if (typeof value !== "string") return this.word();
    this.position++;
    return enumeration.encode(value) ?? this.mismatch(`a name in ${name}`);
  }

  fail(problem: string): never {
    refuse(this.opcode, problem);
  }

  private mismatch(expected: string): never {
    const value = this.args[this.position - 1];
    const shown = typeof value === "string" ? JSON.stringify(value) : String(value);
    this.fail(`argument ${this.position} must be ${expected}, not ${shown}`);
  }
}

function floatBits(value: number, width: number): bigint {
  const view = new DataView(new ArrayBuffer(8));
  if (width === 16) setFloat16(view, 0, value, true);
  else if (width === 32) view.setFloat32(0, value, true);
  else view.setFloat64(0, value, true);
  return view.getBigUint64(0, true);
}
