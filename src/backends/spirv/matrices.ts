/** A shader's matrix registers as variables of SPV_KHR_cooperative_matrix. A driver keeps them in a subgroup's registers. */

import type { MatrixUnits } from "../../image/target.ts";
import type { MatrixOperation } from "../../ssa/shader.ts";
import type { Argument } from "./builder.ts";
import type { Code } from "./code.ts";
import type { Id } from "./module.ts";

const SUBGROUP_SCOPE = 3;
/** A matrix's use is its side, or this. A side's number is also its layout: the left is row-major, and the right column-major. */
const ACCUMULATOR = 2;
const ROW_MAJOR = 0;

export class Matrices {
  private readonly code: Code;
  private readonly units: MatrixUnits;
  private readonly sums: Id[] = [];
  /** For each side, what was last loaded. A factor is used in the block that loads it. */
  private readonly factors: Id[][] = [[], []];

  /** A function's variables must come first in it. */
  constructor(code: Code, units: MatrixUnits, sums: number) {
    this.code = code;
    this.units = units;
    code.require("CooperativeMatrixKHR", "SPV_KHR_cooperative_matrix");
    const pointer = code.types.pointer("Function", this.typeOf(ACCUMULATOR));
    for (let i = 0; i < sums; i++) this.sums.push(code.b.add("OpVariable", pointer, "Function"));
  }

  /** A load or a store has a `pointer` to a quad of shared memory, and the operands of that access. */
  translate(operation: MatrixOperation, pointer: Id, access: readonly Argument[]): void {
    const { b, types } = this.code;
    const type = this.typeOf(ACCUMULATOR);
    const sumIn = (register: number): Id => b.add("OpLoad", type, this.sums[register]);
    const arrangement = (layout: number, pitch: number): Argument[] => [
      types.word(layout),
      types.word(pitch / 4),
      ...access,
    ];
    switch (operation.name) {
      case "clearMatrix":
        b.add("OpStore", this.sums[operation.sum], b.add("OpConstantComposite", type, types.constant("f32", 0)));
        break;
      case "loadMatrix": {
        const { side, factor, pitch } = operation;
        this.factors[side][factor] = b.add(
          "OpCooperativeMatrixLoadKHR",
          this.typeOf(side),
          pointer,
          ...arrangement(side, pitch),
        );
        break;
      }
      case "multiplyMatrices": {
        const { left, right, sum } = operation;
        const operands = [this.factors[0][left], this.factors[1][right], sumIn(sum)];
        b.add("OpStore", this.sums[sum], b.add("OpCooperativeMatrixMulAddKHR", type, ...operands));
        break;
      }
      case "storeMatrix":
        b.add("OpCooperativeMatrixStoreKHR", pointer, sumIn(operation.sum), ...arrangement(ROW_MAJOR, operation.pitch));
    }
  }

  private typeOf(use: number): Id {
    const { b, types } = this.code;
    const { rows, columns, depth } = this.units;
    const shape = [use === 1 ? depth : rows, use === 0 ? depth : columns];
    const element = use === ACCUMULATOR ? types.scalar("f32") : types.half();
    return b.add("OpTypeCooperativeMatrixKHR", element, ...[SUBGROUP_SCOPE, ...shape, use].map((x) => types.word(x)));
  }
}
