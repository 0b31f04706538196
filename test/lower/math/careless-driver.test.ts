/** Runs GPU arithmetic on the CPU, taking the liberties that a shader's compiler and hardware may and lavapipe does not. */

import { compileWasm } from "../../../src/backends/wasm/wasm.ts";
import { SsaBuilder } from "../../../src/ssa/builder.ts";
import { MINIMAL_GPU } from "../../../src/ssa/shader.ts";
import { testShaderArithmetic } from "./shader-arithmetic.ts";

const INVERSES = { add: "sub", sub: "add" };

class CarelessBuilder extends SsaBuilder {
  /** What made each sum and product. */
  origins = new Map();

  operation(opcode, type, vector, operands) {
    const plain = (name, ...values) => super.operation(name, type, vector, values);
    if (operands.at(-1)?.type !== "f32" || opcode === "select" || opcode === "bitcast")
      return plain(opcode, ...operands);
    if (opcode === "opaque") return this.bitcast(this.bitcast(operands[0], "i32"), "f32");
    if (opcode === "fma") return this.add(this.mul(operands[0], operands[1]), operands[2]);
    const [x, y] = operands.map((operand) => this.flush(operand));
    // With no NaN, a comparison is the opposite of its converse, and an extremum may take either operand first.
    if (opcode === "lt" || opcode === "le") return this.not(plain(opcode === "lt" ? "le" : "lt", y, x));
    if (opcode === "ne" && x === y) return this.constant("bool", 0);
    if (opcode === "min" || opcode === "max") return plain(opcode, y, x);
    if (opcode === "div")
      return this.nudge(this.flush(plain("mul", x, this.flush(plain("div", this.constant(type, 1), y)))));
    if (opcode === "sqrt") return this.nudge(plain(opcode, x));
    if (!["add", "sub", "mul"].includes(opcode)) return y ? plain(opcode, x, y) : plain(opcode, x);

    // (p ∘ q) ∘ r becomes p ∘ (q ∘ r).
    const [first, second] = this.origins.has(operands[0]) || opcode === "sub" ? operands : operands.toReversed();
    const [inner, p, q] = this.origins.get(first) ?? [];
    const regroups = inner && (inner === "mul") === (opcode === "mul");
    const result = this.flush(
      regroups ? plain(inner, p, plain(inner === "sub" ? INVERSES[opcode] : opcode, q, second)) : plain(opcode, x, y),
    );
    this.origins.set(result, [opcode, x, y]);
    return result;
  }

  isNormal(bits) {
    return this.compare("ult", this.sub(this.and(bits, 0x7fffffff), 0x00800002), 0x7efffffc);
  }

  flush(x) {
    const bits = this.bitcast(x, "i32");
    return this.select(this.eq(this.and(bits, 0x7f800000), 0), this.bitcast(this.and(bits, 1 << 31), "f32"), x);
  }

  /** An ulp up or down. */
  nudge(x) {
    const bits = this.bitcast(x, "i32");
    const step = this.sub(this.and(this.shr(this.mul(bits, 0x9e3779b1), 20), 2), 1);
    return this.select(this.isNormal(bits), this.bitcast(this.add(bits, step), "f32"), x);
  }
}

async function mapCarelessly(compute, columns: Int32Array[]): Promise<Int32Array> {
  const [{ length }] = columns;
  const b = new CarelessBuilder(MINIMAL_GPU);
  b.for(0, length, 1, [], (i) => {
    const at = (column) => ({ base: b.shl(i, 2), offset: 4 * length * column });
    const words = columns.map((_, column) => b.load("i32", at(column)));
    b.store("i32", at(0), compute(b, words));
  });
  b.return(0);
  const fn = b.finish("map", []);
  const bytes = compileWasm({ functions: [fn], exports: [fn] }, { relaxedSimd: false, sharedMemory: false });
  const memory = new WebAssembly.Memory({ initial: Math.ceil((4 * length * columns.length) / 2 ** 16) });
  const words = new Int32Array(memory.buffer);
  for (const [i, column] of columns.entries()) words.set(column, length * i);
  (await WebAssembly.instantiate(bytes, { env: { memory } })).instance.exports.map();
  return words.slice(0, length);
}

testShaderArithmetic(mapCarelessly);
