/** What only a GPU does, as SPIR-V instructions. */

import {
  type Builtin,
  intrinsicsIn,
  isMatrixOperation,
  type Memory,
  type Shader,
  type Update,
} from "../../ssa/shader.ts";
import type { Intrinsic, Value } from "../../ssa/ssa.ts";
import { AMD_GCN_SHADER } from "./amd.ts";
import type { Argument } from "./builder.ts";
import type { Code } from "./code.ts";
import { Matrices } from "./matrices.ts";
import type { Id } from "./module.ts";
import { quadPath } from "./quads.ts";
import { Variables, type View } from "./variables.ts";

const SCOPE = { device: 1, workgroup: 2, subgroup: 3, queueFamily: 5 } as const;
const SEMANTICS = { relaxed: 0, acquireRelease: 0x8, workgroupMemory: 0x100 } as const;

const ATOMICS: Readonly<Record<Update, string>> = {
  load: "OpAtomicLoad",
  add: "OpAtomicIAdd",
  and: "OpAtomicAnd",
  or: "OpAtomicOr",
  min: "OpAtomicSMin",
  max: "OpAtomicSMax",
  compareExchange: "OpAtomicCompareExchange",
  addFloat: "OpAtomicFAddEXT",
};

const REDUCTIONS = {
  add: "OpGroupNonUniformIAdd",
  min: "OpGroupNonUniformSMin",
  max: "OpGroupNonUniformSMax",
} as const;

const viewOf = (words: readonly Value[]): View => (words.length === 4 ? "quads" : "words");

const sharesQuads = ({ operation, operands, results }: Intrinsic): boolean =>
  isMatrixOperation(operation) ||
  ("memory" in operation &&
    operation.memory === "shared" &&
    viewOf(operation.name === "read" ? results : operands.slice(1)) === "quads");

export class Intrinsics {
  readonly variables: Variables;
  private readonly code: Code;
  private readonly clock: "amd" | "khr";
  /** A driver moves four words at once only if the array is declared to hold vectors. */
  private readonly sharedView: View;
  /** A shader that has these is under the Vulkan memory model. */
  private readonly matrices: Matrices | undefined;

  /** Call it at the start of the function's first block. */
  constructor(code: Code, shader: Shader, clock: "amd" | "khr") {
    this.variables = new Variables(code.b, code.types, shader);
    this.code = code;
    this.clock = clock;
    const intrinsics = intrinsicsIn(shader.fn.body);
    this.sharedView = intrinsics.some(sharesQuads) ? "quads" : "words";
    const sums = Math.max(...intrinsics.map(({ operation }) => ("sum" in operation ? operation.sum + 1 : 0)));
    this.matrices = shader.matrixUnits && new Matrices(code, shader.matrixUnits, sums);
  }

  translate({ operation, operands, results }: Intrinsic): void {
    const { code } = this;
    const { b, types } = code;
    const [result] = results;
    if (isMatrixOperation(operation)) {
      const pointer = operands.length > 0 ? this.pointer("shared", "quads", operands[0]) : 0;
      this.matrices?.translate(operation, pointer, this.access("shared", operation.name === "storeMatrix"));
      return;
    }
    switch (operation.name) {
      case "builtin":
        this.builtin(operation.builtin, result);
        break;
      case "parameter": {
        const path = [0, operation.position >> 2, operation.position & 3].map((step) => types.word(step));
        code.assign(result, "OpLoad", this.chain("Uniform", "words", this.variables.parameters(), path));
        break;
      }
      case "read": {
        const pointer = this.pointer(operation.memory, viewOf(results), operands[0]);
        const access = this.access(operation.memory, false);
        if (results.length === 1) code.assign(result, "OpLoad", pointer, ...access);
        else this.unpack(results, b.add("OpLoad", types.vector("i32", 4), pointer, ...access));
        break;
      }
      case "write": {
        const [index, ...words] = operands;
        const stored = words.length === 1 ? code.id(words[0]) : this.pack(words);
        b.add(
          "OpStore",
          this.pointer(operation.memory, viewOf(words), index),
          stored,
          ...this.access(operation.memory, true),
        );
        break;
      }
      case "update":
        this.update(operation.memory, operation.action, operands, result);
        break;
      case "barrier": {
        const workgroup = types.word(SCOPE.workgroup);
        b.add(
          "OpControlBarrier",
          workgroup,
          workgroup,
          types.word(SEMANTICS.acquireRelease | SEMANTICS.workgroupMemory),
        );
        break;
      }
      case "subgroupReduce": {
        code.require("GroupNonUniformArithmetic");
        const opcode =
          result.type === "f32" && operation.fn === "add" ? "OpGroupNonUniformFAdd" : REDUCTIONS[operation.fn];
        code.assign(result, opcode, types.word(SCOPE.subgroup), "Reduce", code.id(operands[0]));
        break;
      }
      case "cubeFace": {
        const [set, direction] = [code.import(AMD_GCN_SHADER), this.pack(operands)];
        code.assign(result, "OpExtInst", set, "CubeFaceIndexAMD", direction);
        this.unpack(results.slice(1), b.add("OpExtInst", types.vector("f32", 2), set, "CubeFaceCoordAMD", direction));
        break;
      }
      case "clock":
        this.readClock(result);
        break;
      default:
        operation satisfies never;
    }
  }

  private builtin(builtin: Builtin, result: Value): void {
    const { code, variables } = this;
    const { b, types } = code;
    if (builtin === "groupX" || builtin === "groupY") {
      const type = types.vector("i32", 3);
      const group = b.add("OpLoad", type, variables.builtin("WorkgroupId", type));
      code.assign(result, "OpCompositeExtract", group, builtin === "groupX" ? 0 : 1);
      return;
    }
    if (builtin !== "thread") code.require("GroupNonUniform");
    if (builtin === "elected") {
      code.assign(result, "OpGroupNonUniformElect", types.word(SCOPE.subgroup));
    } else {
      const name = { thread: "LocalInvocationIndex", subgroup: "SubgroupId", subgroupCount: "NumSubgroups" }[builtin];
      code.assign(result, "OpLoad", variables.builtin(name, types.scalar("i32")));
    }
  }

  private update(buffer: number, action: Update, [index, ...operands]: readonly Value[], result?: Value): void {
    const { code } = this;
    const { b, types } = code;
    const view = action === "addFloat" ? "floats" : "words";
    if (action === "addFloat") code.require("AtomicFloat32AddEXT", "SPV_EXT_shader_atomic_float_add");
    const relaxed = types.word(SEMANTICS.relaxed);
    const values = operands.map(code.id);
    // An exchange has a second ordering, for when it fails, and takes the replacement first.
    const rest = action === "compareExchange" ? [relaxed, ...values.reverse()] : values;
    const args = [
      this.pointer(buffer, view, index),
      types.word(this.matrices ? SCOPE.queueFamily : SCOPE.device),
      relaxed,
      ...rest,
    ];
    b.define(result ? code.id(result) : b.id(), ATOMICS[action], this.variables.element(view), ...args);
  }

  private readClock(result: Value): void {
    const { code } = this;
    const { b, types } = code;
    if (this.clock === "amd") {
      code.assign(
        result,
        "OpUConvert",
        b.add("OpExtInst", types.scalar("i64"), code.import(AMD_GCN_SHADER), "TimeAMD"),
      );
    } else {
      code.require("ShaderClockKHR", "SPV_KHR_shader_clock");
      this.unpack([result], b.add("OpReadClockKHR", types.vector("i32", 2), types.word(SCOPE.subgroup)));
    }
  }

  /** Under the Vulkan memory model, a barrier orders only the accesses that say that they are shared. */
  private access(memory: Memory, isWrite: boolean): Argument[] {
    if (!this.matrices || memory !== "shared") return [];
    return [`MakePointer${isWrite ? "Available" : "Visible"}|NonPrivatePointer`, this.code.types.word(SCOPE.workgroup)];
  }

  /** To the word at an index, or to the four that start there. */
  private pointer(memory: Memory, view: View, index: Value): Id {
    const { code, variables, sharedView } = this;
    const declared = memory === "shared" ? sharedView : view;
    const path = declared === "quads" ? quadPath(code, index, view !== "quads") : [code.id(index)];
    if (memory === "shared") return this.chain("Workgroup", view, variables.shared(declared), path);
    return this.chain("StorageBuffer", view, variables.buffer(memory, view), [code.types.word(0), ...path]);
  }

  private chain(storage: string, view: View, variable: Id, path: readonly Id[]): Id {
    const { b, types } = this.code;
    return b.add("OpAccessChain", types.pointer(storage, this.variables.element(view)), variable, ...path);
  }

  private pack(values: readonly Value[]): Id {
    const { b, types, id } = this.code;
    return b.add("OpCompositeConstruct", types.vector(values[0].type, values.length), ...values.map(id));
  }

  private unpack(results: readonly Value[], vector: Id): void {
    for (const [i, result] of results.entries()) this.code.assign(result, "OpCompositeExtract", vector, i);
  }
}
