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
  private readonly declared: Map<string, Id> = new Map();

  constructor(b: ModuleBuilder) {
    this.b = b;
  }

  /** The builder also shares what it can, but only after it has checked a whole instruction. */
  once(key: string, declare: () => Id): Id {
    let id = this.declared.get(key);
    if (id === undefined) {
      id = declare();
      this.declared.set(key, id);
    }
    return id;
  }

  uses(type: ScalarType): boolean {
    return this.declared.has(type);
  }

  scalar(type: ScalarType): Id {
    return this.once(type, () => {
      const capability = CAPABILITIES[type];
      if (capability) this.b.add("OpCapability", capability);
      return this.b.add(...DECLARATIONS[type]);
    });
  }

  half(): Id {
    return this.once("f16", () => {
      this.b.add("OpCapability", "Float16");
      return this.b.add("OpTypeFloat", 16);
    });
  }

  vector(type: ScalarType, count: number): Id {
    return this.once(`${type}x${count}`, () => this.b.add("OpTypeVector", this.scalar(type), count));
  }

  pointer(storage: string, type: Id): Id {
    return this.once(`${storage} ${type}`, () => this.b.add("OpTypePointer", storage, type));
  }

  constant(type: ScalarType, value: number | bigint): Id {
    if (type === "bool") return this.b.add(value ? "OpConstantTrue" : "OpConstantFalse", this.scalar(type));
    return this.b.add("OpConstant", this.scalar(type), value);
  }

  word(value: number): Id {
    return this.once(String(value), () => this.constant("i32", value));
  }
}
