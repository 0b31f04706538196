/** The AArch64 back end, for NEON with or without the instructions for products of bytes. */

import { invariant } from "../../error.ts";
import type { Atomic, Call, Target, Value } from "../../ssa/ssa.ts";
import { general, memory } from "../machine/assembly.ts";
import { based, define, type Test } from "../machine/machine.ts";
import type { Isa } from "../machine/module.ts";
import type { Straight } from "../machine/selector.ts";
import { Arm64Assembler, printInstruction } from "./encode.ts";
import { entryPoint, writeFunction } from "./frame.ts";
import { IP1, SP, SPARE } from "./instructions.ts";
import { selectLoad, selectStore } from "./select-memory.ts";
import { selectScalar, selectTest } from "./select-scalar.ts";
import { selectVector } from "./select-vector.ts";
import { Selector } from "./selector.ts";

/** Armv8.0. */
export const NEON: Target = {
  lanes: 4,
  registers: 32,
  wide: { lanes: 2, registers: 32 },
  word: "i64",
  partialNarrowAccess: false,
  quadSumBits: 0,
  quadsAreSigned: false,
  dotsOctets: false,
  dotsBytePairs: false,
  loadsHalves: true,
  accumulatesDots: false,
  prefetches: true,
  waits: false,
};

/** With `FEAT_DotProd`. */
export const NEON_DOT: Target = { ...NEON, quadSumBits: 32, quadsAreSigned: true, accumulatesDots: true };

/** With `FEAT_I8MM` too. */
export const NEON_I8MM: Target = { ...NEON_DOT, dotsOctets: true };

/** x15 to x17 are for passing use, x18 is the system's, and x29 and x30 hold its frames and the return address. */
const GENERAL_REGISTERS: readonly number[] = [...Array(29).keys()].filter((n) => n < SPARE || n > 18);

export const arm64 = (target: Target): Isa => ({
  target,
  usable: [GENERAL_REGISTERS, [...Array(target.registers).keys()]],
  select: (fn, linkage) => new Arm64Selector(fn, target, linkage).selectFunction("ldr x"),
  write: writeFunction,
  entryPoint,
  newAssembler: () => new Arm64Assembler(),
  print: printInstruction,
});

class Arm64Selector extends Selector {
  protected test(condition: Value): Test {
    return selectTest(this, condition);
  }

  protected select(instruction: Straight): void {
    switch (instruction.kind) {
      case "operation":
        if (this.isWanted(instruction.result))
          (instruction.result.vector ? selectVector : selectScalar)(this, instruction);
        break;
      case "load":
        selectLoad(this, instruction);
        break;
      case "store":
        selectStore(this, instruction);
        break;
      case "atomic":
        this.atomic(instruction);
        break;
      case "pause":
        // `yield` takes no time on most cores, and this takes about as long as x86's pause.
        this.emit("isb");
        break;
      case "prefetch":
        this.emit(
          `prfm ${instruction.level}`,
          based(this.of(instruction.address.base), instruction.address.offset, 64),
        );
        break;
      case "call":
        this.call(instruction);
        break;
      case "functionAddress": {
        const place = this.linkage.labelOf(instruction.callee);
        this.emit("adrp", general(SPARE), place);
        this.emit("add low", define(this.of(instruction.result)), general(SPARE), place);
        break;
      }
      case "return":
        this.emit("mov", general(SPARE), this.in(instruction.value));
        this.items.push({ kind: "return" });
        break;
    }
  }

  private atomic({ action, address, operands, result }: Atomic): void {
    invariant(action !== "wait" && action !== "notify", "only the operating system can put a thread to sleep");
    const { bits } = this.of(result ?? operands[0]);
    this.emit(
      `atomic ${action}`,
      based(this.of(address.base), address.offset, bits),
      ...operands.map((operand) => this.in(operand)),
    );
    if (result) this.emit("mov", define(this.of(result)), general(SPARE, bits));
  }

  private call({ callee, operands, result, isForeign }: Call): void {
    for (const [i, operand] of operands.entries()) this.emit("str x", this.in(operand), memory(SP, 8 * i));
    if ("id" in callee) {
      this.emit("mov", general(IP1), this.in(callee));
      if (isForeign) for (const i of operands.keys()) this.emit("ldr x", general(i), memory(SP, 8 * i));
      // Another thread may have written the callee where other code was, and this core may have fetched that.
      else this.emit("isb");
      this.emit("blr", general(IP1));
    } else this.emit("bl", this.linkage.labelOf(callee));
    this.items.push({ kind: "clobber" });
    this.emit("mov", define(this.of(result)), general(isForeign ? 0 : SPARE));
  }
}
