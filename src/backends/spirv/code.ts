/** What the parts of the translator share: the module under construction, and the id of each SSA value. */

import type { Value } from "../../ssa/ssa.ts";
import { type Argument, ModuleBuilder } from "./builder.ts";
import type { Id } from "./module.ts";
import { Types } from "./types.ts";

export class Code {
  readonly b: ModuleBuilder = new ModuleBuilder();
  readonly types: Types = new Types(this.b);
  private readonly ids: Map<Value, Id> = new Map();
  private readonly exact: Set<Value> = new Set();

  /** A value may be asked for before it is assigned, as a loop's header asks for what the body yields. */
  readonly id = (value: Value): Id => {
    let id = this.ids.get(value);
    if (id === undefined) {
      const { definition } = value;
      id = definition?.kind === "constant" ? this.types.constant(value.type, definition.value) : this.b.id();
      this.ids.set(value, id);
    }
    return id;
  };

  assign(result: Value, opcode: string, ...args: readonly Argument[]): Id {
    return this.b.define(this.id(result), opcode, this.types.scalar(result.type), ...args);
  }

  /** Forbids the driver to fuse or rearrange the operation that gives a value. */
  keepExact(value: Value): void {
    if (!this.exact.has(value)) this.b.add("OpDecorate", this.id(value), "NoContraction");
    this.exact.add(value);
  }

  import(set: string): Id {
    return this.types.once(set, () => this.b.import(set));
  }

  require(capability: string, extension?: string): void {
    this.b.add("OpCapability", capability);
    if (extension) this.b.add("OpExtension", extension);
  }
}
