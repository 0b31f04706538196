/** Pipelines and descriptor sets. A shader's buffers are bindings 0 to n − 1 of set 0, and its parameters binding n. */

import { VK } from "./api.ts";
import { created, type Given, type Handle, tagged, type Vulkan } from "./binding.ts";

const STORAGE = VK.DESCRIPTOR_TYPE_STORAGE_BUFFER;
const UNIFORM = VK.DESCRIPTOR_TYPE_UNIFORM_BUFFER;

/** A shader's buffers, and last its parameters. */
export type Bindings = readonly Given<"VkDescriptorBufferInfo">[];

interface Layout {
  readonly set: Handle;
  readonly pipeline: Handle;
}

const typeOf = (binding: number, buffers: number): number => (binding < buffers ? STORAGE : UNIFORM);

export class Pipelines {
  private readonly vk: Vulkan;
  private readonly device: Handle;
  /** By the number of buffers. */
  private readonly layouts: Map<number, Layout> = new Map();

  constructor(vk: Vulkan, device: Handle) {
    this.vk = vk;
    this.device = device;
  }

  create(name: string, spirv: Uint8Array, buffers: number, subgroup?: number): Handle {
    const { vk, device } = this;
    const doing = `compile the kernel ${name}`;
    const layout = this.layout(buffers).pipeline;
    const code = tagged("VkShaderModuleCreateInfo", { codeSize: spirv.length, pCode: spirv });
    const module = created(doing, (to) => vk.vkCreateShaderModule(device, code, null, to));
    try {
      const stage = tagged("VkPipelineShaderStageCreateInfo", {
        stage: VK.SHADER_STAGE_COMPUTE_BIT,
        module,
        pName: "main",
        ...(subgroup && {
          flags: VK.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
          pNext: vk.link("VkPipelineShaderStageRequiredSubgroupSizeCreateInfo", { requiredSubgroupSize: subgroup }),
        }),
      });
      const info = tagged("VkComputePipelineCreateInfo", { stage, layout });
      return created(doing, (to) => vk.vkCreateComputePipelines(device, 0n, 1, info, null, to));
    } finally {
      vk.vkDestroyShaderModule(device, module, null);
    }
  }

  /** A pool that holds exactly the sets of these dispatches, at least one, so it can neither run out nor fragment. */
  createPool(dispatches: readonly Bindings[]): Handle {
    const buffers = dispatches.reduce((sum, bindings) => sum + bindings.length - 1, 0);
    const info = tagged("VkDescriptorPoolCreateInfo", {
      maxSets: dispatches.length,
      poolSizeCount: 2,
      pPoolSizes: [
        { type: STORAGE, descriptorCount: Math.max(1, buffers) },
        { type: UNIFORM, descriptorCount: dispatches.length },
      ],
    });
    return created("create a descriptor pool", (to) => this.vk.vkCreateDescriptorPool(this.device, info, null, to));
  }

  /** Records what a dispatch needs before it, with a new set from the pool. */
  bind(commands: Handle, pipeline: Handle, descriptorPool: Handle, bindings: Bindings): void {
    const { vk, device } = this;
    const buffers = bindings.length - 1;
    const layout = this.layout(buffers);
    const info = tagged("VkDescriptorSetAllocateInfo", {
      descriptorPool,
      descriptorSetCount: 1,
      pSetLayouts: [layout.set],
    });
    const dstSet = created("allocate descriptors", (to) => vk.vkAllocateDescriptorSets(device, info, to));
    const writes = bindings.map((pBufferInfo, dstBinding) =>
      tagged("VkWriteDescriptorSet", {
        dstSet,
        dstBinding,
        descriptorCount: 1,
        descriptorType: typeOf(dstBinding, buffers),
        pBufferInfo,
      }),
    );
    vk.vkUpdateDescriptorSets(device, writes.length, writes, 0, null);
    vk.vkCmdBindPipeline(commands, VK.PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vk.vkCmdBindDescriptorSets(commands, VK.PIPELINE_BIND_POINT_COMPUTE, layout.pipeline, 0, 1, [dstSet], 0, null);
  }

  destroy(): void {
    for (const { set, pipeline } of this.layouts.values()) {
      this.vk.vkDestroyPipelineLayout(this.device, pipeline, null);
      this.vk.vkDestroyDescriptorSetLayout(this.device, set, null);
    }
  }

  private layout(buffers: number): Layout {
    const { vk, device } = this;
    const known = this.layouts.get(buffers);
    if (known) return known;
    const pBindings = Array.from({ length: buffers + 1 }, (_, binding) => ({
      binding,
      descriptorType: typeOf(binding, buffers),
      descriptorCount: 1,
      stageFlags: VK.SHADER_STAGE_COMPUTE_BIT,
    }));
    const setInfo = tagged("VkDescriptorSetLayoutCreateInfo", { bindingCount: pBindings.length, pBindings });
    const set = created("create a layout", (to) => vk.vkCreateDescriptorSetLayout(device, setInfo, null, to));
    const info = tagged("VkPipelineLayoutCreateInfo", { setLayoutCount: 1, pSetLayouts: [set] });
    const pipeline = created("create a layout", (to) => {
      const result = vk.vkCreatePipelineLayout(device, info, null, to);
      if (result !== VK.SUCCESS) vk.vkDestroyDescriptorSetLayout(device, set, null);
      return result;
    });
    this.layouts.set(buffers, { set, pipeline });
    return { set, pipeline };
  }
}
