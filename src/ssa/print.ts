/** SSA as text. */

import {
  type Address,
  type Block,
  constantOf,
  type Instruction,
  resultsOf,
  type SsaFunction,
  type Value,
} from "./ssa.ts";

export function printFunction({ name, parameters, body }: SsaFunction): string {
  return [`function ${name}(${list(parameters)}) {`, ...printBlock(body), "}"].join("\n");
}

function printBlock({ instructions, yields }: Block): string[] {
  const lines = instructions.flatMap((instruction) => {
    if (instruction.kind === "constant") return [];
    const [first, ...rest] = printInstruction(instruction);
    const results = resultsOf(instruction).map((value) => `${use(value)}: ${value.type}${value.vector ? "[]" : ""}`);
    return [results.length > 0 ? `${results.join(", ")} = ${first}` : first, ...rest];
  });
  if (yields.length > 0) lines.push(`yield ${list(yields)}`);
  return lines.map((line) => `  ${line}`);
}

function printInstruction(instruction: Exclude<Instruction, { kind: "constant" }>): string[] {
  const first = (count: Value | undefined): string => (count ? ` first ${use(count)}` : "");
  switch (instruction.kind) {
    case "operation":
      return [`${instruction.opcode} ${list(instruction.operands)}`];
    case "load": {
      const { splat, element, address, count } = instruction;
      return [`${splat ? "loadSplat" : "load"}.${element} ${at(address)}${first(count)}`];
    }
    case "store":
      return [
        `store.${instruction.element} ${at(instruction.address)}, ${use(instruction.value)}${first(instruction.count)}`,
      ];
    case "atomic":
      return [`atomic.${instruction.action} ${[at(instruction.address), ...instruction.operands.map(use)].join(", ")}`];
    case "intrinsic":
      return [`${Object.values(instruction.operation).join(".")} ${list(instruction.operands)}`.trimEnd()];
    case "pause":
      return ["pause"];
    case "prefetch":
      return [`prefetch ${at(instruction.address)}`];
    case "if": {
      const otherwise = printBlock(instruction.whenFalse);
      const rest = otherwise.length > 0 ? ["} else {", ...otherwise] : [];
      return [`if ${use(instruction.condition)} {`, ...printBlock(instruction.whenTrue), ...rest, "}"];
    }
    case "loop": {
      const { parameters, initial, enter, body, repeat } = instruction;
      const carried = parameters.map((parameter, i) => `${use(parameter)} = ${use(initial[i])}`).join(", ");
      return [`loop (${carried})${enter ? ` if ${use(enter)}` : ""} {`, ...printBlock(body), `} while ${use(repeat)}`];
    }
    case "call": {
      const { callee, operands } = instruction;
      return [`call ${"id" in callee ? use(callee) : callee.name}(${list(operands)})`];
    }
    case "functionAddress":
      return [`&${instruction.callee.name}`];
    case "return":
      return [`return ${use(instruction.value)}`];
  }
}

const use = (value: Value): string => String(constantOf(value) ?? `%${value.id}`);
const list = (values: readonly Value[]): string => values.map(use).join(", ");
const at = ({ base, offset }: Address): string => (offset === 0 ? `[${use(base)}]` : `[${use(base)} + ${offset}]`);
