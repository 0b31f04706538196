/** Instruction selection for x86-64. */

import { invariant, present } from "../../error.ts";
import type { Atomic, Call, Value } from "../../ssa/ssa.ts";
import { general, memory } from "../machine/assembly.ts";
import { Bank, based, define, type Test, use, useAnywhere } from "../machine/machine.ts";
import type { Straight } from "../machine/selector.ts";
import { argumentSlot, callC } from "./abi.ts";
import { RAX } from "./assembly.ts";
import { selectLoad, selectStore } from "./select-memory.ts";
import { selectScalar, selectTest } from "./select-scalar.ts";
import { selectVector } from "./select-vector.ts";
import { Selector } from "./selector.ts";

export class X64Selector extends Selector {
  protected test(condition: Value): Test {
    return selectTest(this, condition);
  }

  protected select(instruction: Straight): void {
    switch (instruction.kind) {
      case "operation":
        if (this.isWanted(instruction.result))
          (this.of(instruction.result).bank === Bank.General ? selectScalar : selectVector)(this, instruction);
        break;
      case "load":
        selectLoad(this, instruction);
        break;
      case "store":
        selectStore(this, instruction);
        break;
      case "atomic":
        selectAtomic(this, instruction);
        break;
      case "pause":
        this.emit("pause");
        break;
      case "prefetch":
        this.emit(
          `prefetcht${instruction.level - 1}`,
          based(this.of(instruction.address.base), instruction.address.offset, 8),
        );
        break;
      case "call":
        selectCall(this, instruction);
        break;
      case "functionAddress":
        this.emit("lea", define(this.of(instruction.result)), memory(this.linkage.labelOf(instruction.callee), 0));
        break;
      case "return":
        this.emit("mov", general(RAX), this.immediateOr(instruction.value));
        this.items.push({ kind: "return" });
        break;
    }
  }
}

function selectCall(s: Selector, { callee, operands, result, isForeign }: Call): void {
  for (const [position, operand] of operands.entries()) s.emit("mov", argumentSlot(position), use(s.of(operand)));
  const target = "id" in callee ? use(s.of(callee)) : s.linkage.labelOf(callee);
  if (isForeign) {
    s.emit("mov", general(RAX), target);
    for (const line of callC(present(s.linkage.convention, "convention"), operands.length))
      s.emit(line.mnemonic, ...line.operands);
  } else s.emit("call", target);
  s.items.push({ kind: "clobber" });
  s.emit("mov", define(s.of(result)), general(RAX));
}

function selectAtomic(s: Selector, { action, address, operands, result }: Atomic): void {
  invariant(action !== "wait" && action !== "notify", "only the operating system can put a thread to sleep");
  const { bits } = s.of(result ?? operands[0]);
  const location = based(s.of(address.base), address.offset, bits);
  const accumulator = general(RAX, bits);
  // x86 orders plain loads; a store needs the fence that xchg implies.
  s.emit("mov", accumulator, action === "load" ? location : useAnywhere(s.of(operands[0])));
  if (action === "store") s.emit("xchg", location, accumulator);
  if (action === "add") s.emit("lock xadd", location, accumulator);
  if (action === "compareExchange") s.emit("lock cmpxchg", location, use(s.of(operands[1])));
  if (result) s.emit("mov", define(s.of(result)), accumulator);
}
