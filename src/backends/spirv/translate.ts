/**
 * A shader as a SPIR-V 1.3 module, for Vulkan 1.1. Its entry point is `main`, and all is in descriptor set 0: binding `i`
 * is the shader's buffer `i`, and the binding after the last is a uniform buffer of the parameters.
 */

import { invariant } from "../../error.ts";
import type { SpirvFeatures } from "../../image/target.ts";
import type { Shader } from "../../ssa/shader.ts";
import type { Block, If, Instruction, Loop, Value } from "../../ssa/ssa.ts";
import { Code } from "./code.ts";
import { disassemble } from "./disassemble.ts";
import { Intrinsics } from "./intrinsics.ts";
import type { Id, Module } from "./module.ts";
import { translateOperation } from "./operations.ts";
import { serialize } from "./serialize.ts";

/** What needs no permission. */
export const PLAIN_SPIRV: SpirvFeatures = { clock: "khr", signedZeroInfNanPreserve: [], denormPreserve: [] };

export const translateShader = (shader: Shader, features: SpirvFeatures): Uint8Array =>
  serialize(moduleOf(shader, features));

export const listShader = (shader: Shader, features: SpirvFeatures): string =>
  disassemble(moduleOf(shader, features), { names: true });

function moduleOf(shader: Shader, features: SpirvFeatures): Module {
  const code = new Code();
  const { b, types } = code;
  code.require("Shader");
  if (shader.matrixUnits) code.require("VulkanMemoryModel", "SPV_KHR_vulkan_memory_model");
  b.add("OpMemoryModel", "Logical", shader.matrixUnits ? "Vulkan" : "GLSL450");

  const nothing = b.add("OpTypeVoid");
  const main = b.add("OpFunction", nothing, "None", b.add("OpTypeFunction", nothing));
  const entry = b.add("OpLabel");
  const intrinsics = new Intrinsics(code, shader, features.clock);
  new ControlFlow(code, intrinsics, entry).block(shader.fn.body);
  b.add("OpFunctionEnd");

  intrinsics.variables.decorateBuffers();
  b.add("OpName", main, shader.fn.name);
  b.add("OpEntryPoint", "GLCompute", main, "main", ...intrinsics.variables.inputs);
  b.add("OpExecutionMode", main, "LocalSize", shader.threads, 1, 1);
  const modes = {
    SignedZeroInfNanPreserve: features.signedZeroInfNanPreserve,
    DenormPreserve: features.denormPreserve,
  };
  for (const [mode, widths] of Object.entries(modes)) {
    for (const width of widths.filter((each) => types.uses(`f${each}`))) {
      code.require(mode, "SPV_KHR_float_controls");
      b.add("OpExecutionMode", main, mode, width);
    }
  }
  // So a float32 that is too large for the units becomes infinite.
  for (const mode of shader.matrixUnits ? ["RoundingModeRTE", "SignedZeroInfNanPreserve"] : []) {
    code.require(mode, "SPV_KHR_float_controls");
    b.add("OpExecutionMode", main, mode, 16);
  }
  return b.finish();
}

/** Nested blocks as basic blocks. What they yield becomes the operands of `OpPhi`. */
class ControlFlow {
  private readonly code: Code;
  private readonly intrinsics: Intrinsics;
  /** The label of the basic block that is being written. */
  private current: Id;

  constructor(code: Code, intrinsics: Intrinsics, entry: Id) {
    this.code = code;
    this.intrinsics = intrinsics;
    this.current = entry;
  }

  block({ instructions, yields }: Block): readonly Value[] {
    for (const instruction of instructions) this.instruction(instruction);
    return yields;
  }

  private instruction(instruction: Instruction): void {
    switch (instruction.kind) {
      case "constant":
        // It is declared where it is first used.
        break;
      case "operation":
        translateOperation(this.code, instruction);
        break;
      case "intrinsic":
        this.intrinsics.translate(instruction);
        break;
      case "if":
        this.select(instruction);
        break;
      case "loop":
        this.loop(instruction);
        break;
      case "return":
        this.code.b.add("OpReturn");
        break;
      default:
        invariant(false, `a shader has a ${instruction.kind}`);
    }
  }

  private select({ condition, whenTrue, whenFalse, results }: If): void {
    const { code } = this;
    const { b, id } = code;
    const [labels, merge] = [[b.id(), b.id()], b.id()];
    b.add("OpSelectionMerge", merge, "None");
    b.add("OpBranchConditional", id(condition), ...labels);
    const ends = [whenTrue, whenFalse].map((arm, i) => {
      this.start(labels[i]);
      const yields = this.block(arm);
      b.add("OpBranch", merge);
      return { yields, label: this.current };
    });
    this.start(merge);
    for (const [i, result] of results.entries())
      code.assign(result, "OpPhi", ...ends.flatMap(({ yields, label }) => [id(yields[i]), label]));
  }

  /**
   * The test is at the top, so that the results are the header's phis. SwiftShader goes on computing the body's values
   * in the threads that have left a loop.
   */
  private loop({ enter, initial, parameters, body, repeat, results }: Loop): void {
    const { code } = this;
    const { b, id, types } = code;
    const [before, header, first, latch, merge] = [this.current, b.id(), b.id(), b.id(), b.id()];
    this.goTo(header);
    for (const [i, parameter] of parameters.entries())
      code.assign(parameter, "OpPhi", id(initial[i]), before, id(body.yields[i]), latch);
    const entering = enter ? id(enter) : types.constant("bool", 1);
    const proceeds = b.add("OpPhi", types.scalar("bool"), entering, before, id(repeat), latch);
    b.add("OpLoopMerge", merge, latch, "None");
    b.add("OpBranchConditional", proceeds, first, merge);
    this.start(first);
    this.block(body);
    this.goTo(latch);
    b.add("OpBranch", header);
    this.start(merge);
    for (const [i, result] of results.entries()) code.assign(result, "OpCopyObject", id(parameters[i]));
  }

  private goTo(label: Id): void {
    this.code.b.add("OpBranch", label);
    this.start(label);
  }

  private start(label: Id): void {
    this.current = this.code.b.define(label, "OpLabel");
  }
}
