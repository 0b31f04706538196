/**
 * A shader as WGSL. Its entry point is `main`, and all is in group 0: binding `i` is the shader's buffer `i`, and the
 * binding after the last is a uniform buffer of the parameters, followed by a word of 0.
 *
 * Every value is a `let`, constants too. WGSL evaluates an expression of literals as it compiles, and refuses one that
 * overflows, divides by zero or indexes out of range, even in a branch that is never taken.
 */

import { invariant, present } from "../../error.ts";
import { type Builtin, intrinsicsIn, type Memory, type Shader, type Update } from "../../ssa/shader.ts";
import { type Block, constantOf, type Instruction, type Intrinsic, type Value } from "../../ssa/ssa.ts";
import { call, translateConstant, translateOperation, ZERO } from "./operations.ts";

/** The size of a shader's uniform buffer. */
export const uniformBytes = (parameters: number): number => 16 * ((parameters >> 2) + 1);

/** The input of `main` that each builtin reads, if any, and its value. */
const BUILTINS: Record<Builtin, readonly [input: string, value: string]> = {
  thread: ["@builtin(local_invocation_index) thread: u32", "i32(thread)"],
  groupX: ["@builtin(workgroup_id) group: vec3u", "i32(group.x)"],
  groupY: ["@builtin(workgroup_id) group: vec3u", "i32(group.y)"],
  subgroup: ["@builtin(subgroup_id) subgroup: u32", "i32(subgroup)"],
  subgroupCount: ["@builtin(num_subgroups) subgroups: u32", "i32(subgroups)"],
  elected: ["", "subgroupElect()"],
};

const capitalized = (word: string): string => word[0].toUpperCase() + word.slice(1);
const parameter = (position: number): string => `parameters[${position >> 2}][${position & 3}]`;
const arrayName = (memory: Memory): string => (memory === "shared" ? "staged" : `buffer${memory}`);
const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

/** An integer constant is named after its value, for those who read listings. */
function nameOf(value: Value): string {
  const known = value.type === "i32" ? constantOf(value) : undefined;
  return known === undefined || known < 0 ? `v${value.id}` : `_${known}`;
}

const define = (value: Value, expression: string): string => `let ${nameOf(value)} = ${expression};`;
const assign = (variables: readonly Value[], values: readonly Value[]): string[] =>
  variables.map((variable, i) => `${nameOf(variable)} = ${nameOf(values[i])};`);

/** An array has one type of element, however it is reached. */
type Element = "i32" | "vec4i" | "atomic<i32>";

function elementsOf(intrinsics: readonly Intrinsic[]): Map<Memory, Element> {
  const elements = new Map<Memory, Element>();
  for (const { operation, operands, results } of intrinsics) {
    if (!("memory" in operation)) continue;
    const before = elements.get(operation.memory);
    const isQuad = operands.length + results.length === 5 && before !== "i32";
    const isAtomic = operation.name === "update" || before === "atomic<i32>";
    elements.set(operation.memory, isAtomic ? "atomic<i32>" : isQuad ? "vec4i" : "i32");
  }
  return elements;
}

export function translateShader({ fn, threads, sharedWords, parameters, writable }: Shader): string {
  const intrinsics = intrinsicsIn(fn.body);
  const elements = elementsOf(intrinsics);
  const inputs = intrinsics.map(({ operation }) =>
    operation.name === "builtin" ? BUILTINS[operation.builtin][0] : "",
  );
  const main = [
    `@compute @workgroup_size(${threads})`,
    `fn ${call("main", ...new Set(inputs.filter(Boolean)))} {`,
    ...indent([`let ${ZERO} = ${parameter(parameters)};`, ...translateBlock(fn.body, elements)]),
    "}",
  ].join("\n");

  const bind = (binding: number, space: string, name: string, type: string): string =>
    `@group(0) @binding(${binding}) var<${space}> ${name}: ${type};`;
  const arrays = [...elements].map(([memory, element]) => {
    if (memory !== "shared")
      return bind(memory, `storage, read${writable[memory] ? "_write" : ""}`, arrayName(memory), `array<${element}>`);
    const length = Math.ceil(sharedWords / (element === "vec4i" ? 4 : 1));
    return `var<workgroup> ${arrayName(memory)}: array<${element}, ${length}>;`;
  });
  return [
    // The analysis takes all that comes from writable memory, or from a subgroup's number, to differ between threads.
    ...(main.includes("subgroup") ? ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"] : []),
    ...arrays.sort(),
    bind(writable.length, "uniform", "parameters", `array<vec4i, ${uniformBytes(parameters) / 16}>`),
    "",
    main,
  ].join("\n");
}

function translateBlock({ instructions }: Block, elements: ReadonlyMap<Memory, Element>): string[] {
  const inner = (block: Block, results: readonly Value[]): string[] =>
    indent([...translateBlock(block, elements), ...assign(results, block.yields)]);

  return instructions.flatMap((instruction: Instruction): string | string[] => {
    switch (instruction.kind) {
      case "constant":
        return define(instruction.result, translateConstant(instruction));
      case "operation":
        return define(instruction.result, translateOperation(instruction, instruction.operands.map(nameOf)));
      case "intrinsic":
        return translateIntrinsic(instruction, elements);
      case "if": {
        const { condition, whenTrue, whenFalse, results } = instruction;
        const otherwise = inner(whenFalse, results);
        return [
          ...results.map((result) => `var ${nameOf(result)}: ${result.type};`),
          `if ${nameOf(condition)} {`,
          ...inner(whenTrue, results),
          ...(otherwise.length > 0 ? ["} else {", ...otherwise] : []),
          "}",
        ];
      }
      case "loop": {
        // A trip starts by copying the variables, so it can end by assigning them in any order.
        const { enter, initial, parameters, body, repeat, results } = instruction;
        return [
          ...results.map((result, i) => `var ${nameOf(result)} = ${nameOf(initial[i])};`),
          `for (var again = ${enter ? nameOf(enter) : true}; again;) {`,
          ...indent(parameters.map((value, i) => define(value, nameOf(results[i])))),
          ...inner(body, results),
          `  again = ${nameOf(repeat)};`,
          "}",
        ];
      }
      default:
        invariant(instruction.kind === "return", `a shader has a ${instruction.kind}`);
        return [];
    }
  });
}

function translateIntrinsic(
  { operation, operands, results }: Intrinsic,
  elements: ReadonlyMap<Memory, Element>,
): string | string[] {
  const [result] = results;
  const [first, ...rest] = operands.map(nameOf);
  if (operation.name === "builtin") return define(result, BUILTINS[operation.builtin][1]);
  if (operation.name === "parameter") return define(result, parameter(operation.position));
  if (operation.name === "barrier") return "workgroupBarrier();";
  if (operation.name === "subgroupReduce") return define(result, call(`subgroup${capitalized(operation.fn)}`, first));
  invariant("memory" in operation, `WGSL has no ${operation.name}`);

  const [array, element] = [arrayName(operation.memory), present(elements.get(operation.memory), "array")];
  const word = (i: number): string => `${array}[${first}${i > 0 ? ` + ${i}` : ""}]`;
  const quad = `${array}[${first} >> 2]`;
  if (operation.name === "update") return translateUpdate(operation.action, `&${word(0)}`, rest, result);
  if (operation.name === "write") {
    if (element === "vec4i") return `${quad} = ${call("vec4", ...rest)};`;
    return rest.map((value, i) =>
      element === "i32" ? `${word(i)} = ${value};` : `atomicStore(&${word(i)}, ${value});`,
    );
  }
  if (element !== "vec4i")
    return results.map((value, i) => define(value, element === "i32" ? word(i) : `atomicLoad(&${word(i)})`));
  return [`let quad${result.id} = ${quad};`, ...results.map((value, i) => define(value, `quad${result.id}[${i}]`))];
}

function translateUpdate(action: Update, pointer: string, operands: readonly string[], result?: Value): string[] {
  invariant(action !== "addFloat", "WGSL has no float atomics");
  const old = result ? `let ${nameOf(result)}` : "_";
  if (action !== "compareExchange") return [`${old} = ${call(`atomic${capitalized(action)}`, pointer, ...operands)};`];
  // WGSL's exchange may fail though the word is as expected.
  const seen = nameOf(present(result, "the old value"));
  return [
    `var ${seen}: i32;`,
    "loop {",
    `  let attempt = ${call("atomicCompareExchangeWeak", pointer, ...operands)};`,
    `  ${seen} = attempt.old_value;`,
    `  if attempt.exchanged | (${seen} != ${operands[0]}) { break; }`,
    "}",
  ];
}
