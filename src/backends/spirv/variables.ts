/** The global variables of a shader's module. Each is declared when it is first used. */

import type { Shader } from "../../ssa/shader.ts";
import type { ModuleBuilder } from "./builder.ts";
import type { Id } from "./module.ts";
import type { Types } from "./types.ts";

/** What an array of words is declared to hold. A pointer cannot be cast, so a buffer has a variable for each view. */
export type View = "words" | "floats" | "quads";

export class Variables {
  /** The built-in variables, which an entry point must list. */
  readonly inputs: Id[] = [];
  private readonly b: ModuleBuilder;
  private readonly types: Types;
  private readonly shader: Shader;
  private readonly viewsOfBuffer: readonly Id[][];

  constructor(b: ModuleBuilder, types: Types, shader: Shader) {
    this.b = b;
    this.types = types;
    this.shader = shader;
    this.viewsOfBuffer = shader.writable.map(() => []);
  }

  element(view: View): Id {
    return view === "quads" ? this.types.vector("i32", 4) : this.types.scalar(view === "floats" ? "f32" : "i32");
  }

  builtin(name: string, type: Id): Id {
    return this.variable(
      name,
      "Input",
      () => type,
      (variable) => {
        this.b.add("OpDecorate", variable, "BuiltIn", name);
        this.inputs.push(variable);
      },
    );
  }

  /** A block whose one member is the array. */
  buffer(binding: number, view: View): Id {
    const block = (): Id =>
      this.named(view, () => this.block(this.b.add("OpTypeRuntimeArray", this.element(view)), view));
    return this.variable(`buffer${binding}_${view}`, "StorageBuffer", block, (variable) => {
      this.bind(variable, binding);
      this.viewsOfBuffer[binding].push(variable);
    });
  }

  /** A block of quads, because the elements of a uniform array lie at least 16 bytes apart. */
  parameters(): Id {
    const { parameters, writable } = this.shader;
    const block = (): Id => this.block(this.array("quads", parameters), "quads");
    return this.variable("parameters", "Uniform", block, (variable) => this.bind(variable, writable.length));
  }

  /** Workgroup variables cannot overlap, so a shader must keep to one view. */
  shared(view: View): Id {
    return this.variable("shared", "Workgroup", () => this.array(view, this.shader.sharedWords));
  }

  /** Says what a driver may assume of each buffer, once all its views are known. */
  decorateBuffers(): void {
    for (const [binding, views] of this.viewsOfBuffer.entries()) {
      // Without `Aliased`, a write through one view could be moved past an access through another.
      const decoration = !this.shader.writable[binding] ? "NonWritable" : views.length > 1 ? "Aliased" : "Restrict";
      for (const variable of views) this.b.add("OpDecorate", variable, decoration);
    }
  }

  private array(view: View, words: number): Id {
    const length = Math.max(1, view === "quads" ? Math.ceil(words / 4) : words);
    return this.b.add("OpTypeArray", this.element(view), this.types.word(length));
  }

  private block(array: Id, view: View): Id {
    const { b } = this;
    const block = b.add("OpTypeStruct", array);
    b.add("OpDecorate", array, "ArrayStride", view === "quads" ? 16 : 4);
    b.add("OpMemberDecorate", block, 0, "Offset", 0);
    b.add("OpDecorate", block, "Block");
    return block;
  }

  private bind(variable: Id, binding: number): void {
    this.b.add("OpDecorate", variable, "DescriptorSet", 0);
    this.b.add("OpDecorate", variable, "Binding", binding);
  }

  private variable(name: string, storage: string, type: () => Id, decorate?: (variable: Id) => void): Id {
    return this.named(name, () => {
      const variable = this.b.add("OpVariable", this.types.pointer(storage, type()), storage);
      decorate?.(variable);
      return variable;
    });
  }

  private named(name: string, declare: () => Id): Id {
    return this.types.once(name, () => {
      const id = declare();
      this.b.add("OpName", id, name);
      return id;
    });
  }
}
