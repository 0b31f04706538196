/** What an SSA function means, for the operations that tests use. Integers and bools are bigints. */

import {
  type Address,
  type Block,
  type Element,
  elementBytes,
  type Instruction,
  isFloat,
  type Opcode,
  type Operation,
  type ScalarType,
  type SsaFunction,
  type Value,
} from "../../src/ssa/ssa.ts";

// biome-ignore lint/suspicious/noExplicitAny: one table of operators serves both numbers and bigints.
type Lane = any;

const WIDTHS: Record<string, number> = { i32: 32, i64: 64 };

const LANEWISE: Partial<Record<Opcode, (lanes: Lane[], bits: number) => Lane>> = {
  add: ([a, b]) => a + b,
  sub: ([a, b]) => a - b,
  mul: ([a, b]) => a * b,
  div: ([a, b]) => a / b,
  rem: ([a, b]) => a % b,
  udiv: ([a, b], bits) => BigInt.asUintN(bits, a) / BigInt.asUintN(bits, b),
  urem: ([a, b], bits) => BigInt.asUintN(bits, a) % BigInt.asUintN(bits, b),
  min: (pair) => pair[Number(pair[1] < pair[0])],
  max: (pair) => pair[Number(pair[0] < pair[1])],
  and: ([a, b]) => a & b,
  or: ([a, b]) => a | b,
  xor: ([a, b]) => a ^ b,
  shl: ([a, b]) => a << b,
  shr: ([a, b]) => a >> b,
  ushr: ([a, b], bits) => BigInt.asUintN(bits, a) >> b,
  eq: ([a, b]) => a === b,
  ne: ([a, b]) => a !== b,
  lt: ([a, b]) => a < b,
  le: ([a, b]) => a <= b,
  ult: ([a, b], bits) => BigInt.asUintN(bits, a) < BigInt.asUintN(bits, b),
  ule: ([a, b], bits) => BigInt.asUintN(bits, a) <= BigInt.asUintN(bits, b),
  neg: ([a]) => -a,
  abs: ([a]) => Math.abs(a),
  floor: ([a]) => Math.floor(a),
  fma: ([a, b, c]) => a * b + c,
  select: ([condition, a, b]) => (condition ? a : b),
  convert: ([a]) => a,
  uconvert: ([a]) => BigInt.asUintN(32, a),
  bitcast: ([a], bits) =>
    bits ? new Float32Array(Int32Array.of(Number(a)).buffer)[0] : new Int32Array(Float32Array.of(a).buffer)[0],
};

function narrow(type: ScalarType, lane: Lane): Lane {
  if (isFloat(type)) return type === "f32" ? Math.fround(Number(lane)) : Number(lane);
  return type === "bool" ? BigInt(lane) & 1n : BigInt.asIntN(WIDTHS[type], BigInt(lane));
}

export const onScalars = ({ opcode, operands, result }: Operation, values: Lane[]): Lane =>
  narrow(result.type, LANEWISE[opcode](values, WIDTHS[operands[0].type]));

const ACCESSORS: Partial<Record<Element, string>> = {
  i8: "Int8",
  u8: "Uint8",
  i16: "Int16",
  u16: "Uint16",
  i32: "Int32",
  i64: "BigInt64",
  f32: "Float32",
  f64: "Float64",
};

/** Addresses count from the start of `memory`, which is also a shader's one buffer. */
export function evaluate(fn: SsaFunction, args: readonly bigint[], memory: DataView, lanes: number): bigint {
  const values = new Map<Value, Lane>(fn.parameters.map((parameter, i) => [parameter, [args[i]]]));
  const scalar = (value: Value): Lane => values.get(value)[0];
  const define = (result: Value, laneAt: (lane: number) => Lane) =>
    values.set(
      result,
      Array.from({ length: result.vector ? lanes : 1 }, (_, lane) => narrow(result.type, laneAt(lane))),
    );
  const assign = (targets: readonly Value[], sources: readonly Value[]) => {
    for (const [i, value] of sources.map((source) => values.get(source)).entries()) values.set(targets[i], value);
  };
  const at = ({ base, offset }: Address, element: Element, lane: number) =>
    Number(scalar(base)) + offset + lane * elementBytes(element);
  const untyped: Lane = memory;

  const operate = ({ opcode, operands }: Operation, lane: number): Lane => {
    const all = operands.map((operand) => values.get(operand));
    if (opcode === "splat" || opcode === "firstLane") return all[0][0];
    if (opcode === "laneNumbers") return lane;
    if (opcode === "swap") return all[0][lane ^ Number(all[1][0])];
    if (opcode === "any") return all[0].includes(1n);
    const compute = LANEWISE[opcode];
    if (!compute) throw new Error(`the evaluator lacks ${opcode}`);
    return compute(
      all.map((each) => each[lane]),
      WIDTHS[operands[0].type],
    );
  };

  let returned: bigint | undefined;
  const run = ({ instructions }: Block): void => {
    for (const instruction of instructions) if (returned === undefined) step(instruction);
  };
  const step = (it: Instruction): void => {
    if (it.kind === "constant") define(it.result, () => it.value);
    else if (it.kind === "operation") define(it.result, (lane) => operate(it, lane));
    else if (it.kind === "return") returned = scalar(it.value);
    else if (it.kind === "functionAddress") values.set(it.result, [it.callee]);
    else if (it.kind === "load") {
      const read = (address: number) => untyped[`get${ACCESSORS[it.element]}`](address, true);
      define(it.result, (lane) => read(at(it.address, it.element, it.splat ? 0 : lane)));
    } else if (it.kind === "store") {
      for (const [lane, value] of values
        .get(it.value)
        .slice(0, it.count && Number(scalar(it.count)))
        .entries()) {
        const stored = it.element === "i64" ? value : Number(value);
        untyped[`set${ACCESSORS[it.element]}`](at(it.address, it.element, lane), stored, true);
      }
    } else if (it.kind === "intrinsic") {
      const [index, value] = it.operands.map((operand) => Number(scalar(operand)));
      if (it.operation.name === "read") define(it.results[0], () => memory.getInt32(4 * index, true));
      else memory.setInt32(4 * index, value, true);
    } else if (it.kind === "call") {
      const callee = "id" in it.callee ? scalar(it.callee) : it.callee;
      define(it.result, () => evaluate(callee, it.operands.map(scalar), memory, lanes));
    } else if (it.kind === "if") {
      const arm = scalar(it.condition) ? it.whenTrue : it.whenFalse;
      run(arm);
      assign(it.results, arm.yields);
    } else if (it.kind === "loop") {
      assign(it.parameters, it.initial);
      for (let again = it.enter ? scalar(it.enter) : true; again; assign(it.parameters, it.body.yields)) {
        run(it.body);
        again = returned === undefined && scalar(it.repeat);
      }
      assign(it.results, it.parameters);
    } else throw new Error(`the evaluator lacks ${it.kind}`);
  };
  run(fn.body);
  return returned as bigint;
}
