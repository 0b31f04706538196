/** The types and constants of a shader's module. Integers are all unsigned, since each instruction says how it reads them. */

import type { ScalarType } from "../../ssa/ssa.ts";
import type { Argument, ModuleBuilder } from "./builder.ts";
import type { Id } from "./module.ts";

const DECLARATIONS: Readonly<Record<ScalarType, readonly [string, ...Argument[]]>> = {
  bool: ["OpTypeBool"],
  i32: ["OpTypeInt", 32, 0],
  i64: ["OpTypeInt", 64, 0],
  f32: ["OpTypeFloat", 32],
  f64: ["OpTypeFloat", 64],
};

const CAPABILITIES: Partial<Record<ScalarType, string>> = { i64: "Int64", f64: "Float64" };

export class Types {
  private readonly b: ModuleBuilder;
  private readonly scalars: Map<ScalarType, Id> = new Map();

  constructor(b: ModuleBuilder) {
    this.b = b;
  }

  uses(type: ScalarType): boolean {
    return this.scalars.has(type);
  }

  scalar(type: ScalarType): Id {
    let id = this.scalars.get(type);
    if (id === undefined) {
      const capability = CAPABILITIES[type];
      if (capability) this.b.add("OpCapability", capability);
      id = this.b.add(...DECLARATIONS[type]);
      this.scalars.set(type, id);
    }
    return id;
  }

  vector(type: ScalarType, count: number): Id {
    return this.b.add("OpTypeVector", this.scalar(type), count);
  }

  constant(type: ScalarType, value: number | bigint): Id {
    if (type === "bool") return this.b.add(value ? "OpConstantTrue" : "OpConstantFalse", this.scalar(type));
    return this.b.add("OpConstant", this.scalar(type), value);
  }

  word(value: number): Id {
    return this.constant("i32", value);
  }
}
