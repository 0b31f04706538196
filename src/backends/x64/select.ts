/**
 * Instruction selection. It walks backward, so that a value is computed only if an instruction after it asked for a
 * register that holds it, and not when all its users folded it in.
 */

import type { Atomic, Block, Instruction, SsaFunction, Target, Value } from "../../ssa/ssa.ts";
import { argumentSlot, type Runtime } from "./abi.ts";
import { general, type Label, memory, RAX } from "./assembly.ts";
import type { ConstantPool } from "./constant-pool.ts";
import {
  Bank,
  based,
  define,
  type MachineBlock,
  type MachineFunction,
  type MachineItem,
  type MachineOperand,
  machine,
  use,
  useAnywhere,
} from "./machine.ts";
import { selectLoad, selectStore } from "./select-memory.ts";
import { selectScalar, selectTest } from "./select-scalar.ts";
import { selectVector } from "./select-vector.ts";
import { Selector } from "./selector.ts";

/** What the functions of one module share. */
export interface Linkage {
  readonly pool: ConstantPool;
  readonly runtime: Runtime;
  labelOf(fn: SsaFunction): Label;
}

export function selectInstructions(fn: SsaFunction, target: Target, linkage: Linkage): MachineFunction {
  const s = new Selector(fn, target, linkage.pool);
  const { items } = selectBlock(s, fn.body, linkage);
  const parameters = fn.parameters.flatMap((parameter, position) =>
    s.isWanted(parameter) ? machine("mov", [define(s.of(parameter)), { kind: "parameter", position }]) : [],
  );
  return { body: { items: [...parameters, ...items], yields: [] }, virtualCount: s.virtualCount };
}

function selectBlock(s: Selector, { instructions, yields }: Block, linkage: Linkage): MachineBlock {
  const yielded = s.all(yields);
  const { items } = s;
  const backward: MachineItem[] = [];
  for (let i = instructions.length - 1; i >= 0; i--) {
    selectInstruction(s, instructions[i], linkage);
    while (items.length > 0) backward.push(items.pop() as MachineItem);
  }
  return { items: backward.reverse(), yields: yielded };
}

function selectInstruction(s: Selector, instruction: Instruction, linkage: Linkage): void {
  switch (instruction.kind) {
    case "constant":
      return;
    case "operation":
      if (!s.isWanted(instruction.result)) return;
      (s.of(instruction.result).bank === Bank.General ? selectScalar : selectVector)(s, instruction);
      return;
    case "load":
      selectLoad(s, instruction);
      return;
    case "store":
      selectStore(s, instruction);
      return;
    case "atomic":
      selectAtomic(s, instruction, linkage.runtime);
      return;
    case "pause":
      s.emit("pause");
      return;
    case "prefetch":
      s.emit(`prefetcht${instruction.level - 1}`, based(s.of(instruction.address.base), instruction.address.offset, 8));
      return;
    case "if":
      s.items.push({
        kind: "if",
        results: s.all(instruction.results),
        whenFalse: selectBlock(s, instruction.whenFalse, linkage),
        whenTrue: selectBlock(s, instruction.whenTrue, linkage),
        test: selectTest(s, instruction.condition),
      });
      return;
    case "loop":
      s.items.push({
        kind: "loop",
        results: s.all(instruction.results),
        repeat: selectTest(s, instruction.repeat),
        body: selectBlock(s, instruction.body, linkage),
        parameters: s.all(instruction.parameters),
        initial: s.all(instruction.initial),
        enter: instruction.enter && selectTest(s, instruction.enter),
      });
      return;
    case "call": {
      const { callee, operands, result } = instruction;
      call(s, "id" in callee ? use(s.of(callee)) : linkage.labelOf(callee), operands);
      s.emit("mov", define(s.of(result)), general(RAX));
      return;
    }
    case "functionAddress":
      s.emit("lea", define(s.of(instruction.result)), memory(linkage.labelOf(instruction.callee), 0));
      return;
    case "return":
      s.emit("mov", general(RAX), s.immediateOr(instruction.value));
      s.items.push({ kind: "return" });
      return;
  }
}

function call(s: Selector, callee: MachineOperand, operands: readonly Value[]): void {
  for (const [position, operand] of operands.entries()) {
    const virtual = s.of(operand);
    s.emit("mov", argumentSlot(position, virtual.bits), use(virtual));
  }
  s.emit("call", callee);
  s.items.push({ kind: "clobber" });
}

function selectAtomic(s: Selector, { action, address, operands, result }: Atomic, runtime: Runtime): void {
  if (action === "wait" || action === "notify") {
    s.emit("lea", general(RAX), based(s.of(address.base), address.offset, 64));
    s.emit("mov", argumentSlot(1, 64), general(RAX));
    call(s, runtime[action], operands);
    return;
  }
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
