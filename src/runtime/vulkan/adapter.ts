/** The physical devices: what each can do, which to use, and a logical device with just those features turned on. */

import { TensorkilnError } from "../../error.ts";
import type { SpirvFeatures } from "../../image/target.ts";
import { type GpuFeatures, MINIMAL_FEATURES } from "../../image/target.ts";
import { VK } from "./api.ts";
import type { Vulkan } from "./binding.ts";
import { check, created, enumerate, type Filled, filled, type Handle, type Structure, tagged } from "./binding.ts";
import { findMatrixUnits, MATRIX_EXTENSIONS, MATRIX_FEATURES } from "./matrix-units.ts";

export interface Adapter {
  readonly handle: Handle;
  readonly description: string;
  /** Whether its memory is the host's own. */
  readonly unified: boolean;
  /** Whether it is a program on the CPU. */
  readonly software: boolean;
  readonly queueFamily: number;
  /** 0 where the queue has no timestamps. */
  readonly timestampBits: number;
  readonly limits: Filled<"VkPhysicalDeviceLimits">;
  readonly maxBufferBytes: number;
  /** What the driver offers, which may not be right. */
  readonly target: GpuFeatures;
  readonly spirv: SpirvFeatures;
  /** Those that the target needs. */
  readonly extensions: readonly string[];
}

/** The kinds of physical device, the best first. */
const KINDS: ReadonlyMap<number, string> = new Map([
  [VK.PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete GPU"],
  [VK.PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated GPU"],
  [VK.PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual GPU"],
  [VK.PHYSICAL_DEVICE_TYPE_CPU, "software driver"],
]);

const FLOAT_ATOMICS = "VK_EXT_shader_atomic_float";
const FLOAT_CONTROLS = "VK_KHR_shader_float_controls";
const SHADER_CLOCK = "VK_KHR_shader_clock";
const GCN_SHADER = "VK_AMD_gcn_shader";
const DOT_PRODUCTS = "VK_KHR_shader_integer_dot_product";
/** A loader hides a driver that is not wholly Vulkan, as MoltenVK is not, from a program that does not enable these. */
const [PORTABLE_DRIVERS, PORTABLE_DEVICE] = ["VK_KHR_portability_enumeration", "VK_KHR_portability_subset"];

/** AMD's matrix instructions are at their best in subgroups of this size, and NVIDIA has no other. */
const MATRIX_SUBGROUP = 32;
const LAVAPIPE_SUBGROUP = 8;

const AMD = 0x1002;
/** From RDNA 2 on, a shader's clock is a register of this width. */
const RDNA_CLOCK_BITS = 20;

const NO_DRIVER = "there is no Vulkan driver that has a device here";

/** Those that `TENSORKILN_VULKAN_WITHOUT` names are taken to be absent. */
function extensionsOf(vk: Vulkan, list: (count: Uint32Array, items: Uint8Array | null) => number): string[] {
  const hidden = process.env.TENSORKILN_VULKAN_WITHOUT?.split(",") ?? [];
  return enumerate(vk.sizeOf("VkExtensionProperties"), (count, items) =>
    check(list(count, items), "list its extensions"),
  )
    .map((bytes) => vk.decode("VkExtensionProperties", bytes).extensionName)
    .filter((name) => !hidden.includes(name));
}

export function createInstance(vk: Vulkan): Handle {
  const isPortable =
    process.platform === "darwin" &&
    extensionsOf(vk, (count, items) => vk.vkEnumerateInstanceExtensionProperties(null, count, items)).includes(
      PORTABLE_DRIVERS,
    );
  const portability = isPortable && {
    flags: VK.INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR,
    enabledExtensionCount: 1,
    ppEnabledExtensionNames: [PORTABLE_DRIVERS],
  };
  const pApplicationInfo = tagged("VkApplicationInfo", { pEngineName: "tensorkiln", apiVersion: VK.API_VERSION_1_1 });
  return created("start", (instance) => {
    const result = vk.vkCreateInstance(
      tagged("VkInstanceCreateInfo", { pApplicationInfo, ...portability }),
      null,
      instance,
    );
    if (result === VK.ERROR_INCOMPATIBLE_DRIVER) throw new TensorkilnError("device", NO_DRIVER);
    return result;
  });
}

/** `wanted` is a device's number, or a part of its name. Without it, the best kind wins, and then the most memory. */
export function chooseAdapter(vk: Vulkan, instance: Handle, wanted: string | undefined): Adapter {
  const devices = enumerate(BigUint64Array.BYTES_PER_ELEMENT, (count, items) => {
    const result = vk.vkEnumeratePhysicalDevices(instance, count, items);
    // The loader says this where drivers are installed and none finds its hardware.
    if (result === VK.ERROR_INITIALIZATION_FAILED) throw new TensorkilnError("device", NO_DRIVER);
    check(result, "list its devices");
  }).map((bytes, number) => candidate(vk, new BigUint64Array(bytes.buffer)[0], number));
  if (devices.length === 0) throw new TensorkilnError("device", NO_DRIVER);

  const isWanted = ({ number, name }: Candidate): boolean =>
    !wanted || (/^\d$/.test(wanted) ? number === Number(wanted) : name.toLowerCase().includes(wanted.toLowerCase()));
  const [best] = devices
    .filter((device) => isWanted(device) && device.lack === undefined)
    .sort((a, b) => a.rank - b.rank || b.memory - a.memory);
  if (best) return survey(vk, instance, best);
  const list = devices.map(({ number, name, lack }) => `${number}: ${name}${lack ? `, which lacks ${lack}` : ""}`);
  const which = wanted ? ` matches TENSORKILN_VULKAN_DEVICE=${wanted}` : " was found";
  throw new TensorkilnError("device", `no usable Vulkan device${which}. The devices are ${list.join("; ")}`);
}

interface Candidate {
  readonly handle: Handle;
  readonly number: number;
  readonly name: string;
  readonly properties: Filled<"VkPhysicalDeviceProperties">;
  readonly queueFamily: number;
  readonly timestampBits: number;
  readonly rank: number;
  /** The bytes of its largest heap. */
  readonly memory: number;
  /** Why it cannot be used. */
  readonly lack: string | undefined;
}

/** Asks only what Vulkan 1.0 can answer. */
function candidate(vk: Vulkan, handle: Handle, number: number): Candidate {
  const properties = filled(vk, "VkPhysicalDeviceProperties", (to) => vk.vkGetPhysicalDeviceProperties(handle, to));
  const families = enumerate(vk.sizeOf("VkQueueFamilyProperties"), (count, items) =>
    vk.vkGetPhysicalDeviceQueueFamilyProperties(handle, count, items),
  ).map((bytes) => vk.decode("VkQueueFamilyProperties", bytes));
  const queueFamily = families.findIndex(({ queueFlags }) => queueFlags & VK.QUEUE_COMPUTE_BIT);
  const local = memoryTypes(vk, handle).filter(({ flags }) => flags & VK.MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  const rank = [...KINDS.keys()].indexOf(properties.deviceType);
  const needs: Record<string, boolean> = {
    "Vulkan 1.1": properties.apiVersion >= VK.API_VERSION_1_1,
    "a compute queue": queueFamily >= 0,
    [`${MINIMAL_FEATURES.bindings} buffers in a shader`]: bindingsOf(properties.limits) >= MINIMAL_FEATURES.bindings,
  };
  return {
    handle,
    number,
    name: properties.deviceName,
    properties,
    queueFamily,
    timestampBits: families[queueFamily]?.timestampValidBits ?? 0,
    rank: rank < 0 ? KINDS.size : rank,
    memory: Math.max(...local.map(({ heapBytes }) => heapBytes)),
    lack: Object.keys(needs).find((need) => !needs[need]),
  };
}

/** The parameters are one more resource. */
const bindingsOf = (limits: Adapter["limits"]): number =>
  Math.min(
    limits.maxPerStageDescriptorStorageBuffers,
    limits.maxDescriptorSetStorageBuffers,
    limits.maxPerStageResources - 1,
  );

export interface MemoryType {
  readonly index: number;
  readonly flags: number;
  readonly heapBytes: number;
}

export function memoryTypes(vk: Vulkan, physicalDevice: Handle): MemoryType[] {
  const { memoryTypeCount, memoryTypes, memoryHeaps } = filled(vk, "VkPhysicalDeviceMemoryProperties", (to) =>
    vk.vkGetPhysicalDeviceMemoryProperties(physicalDevice, to),
  );
  return memoryTypes.slice(0, memoryTypeCount).map(({ propertyFlags, heapIndex }, index) => ({
    index,
    flags: propertyFlags,
    heapBytes: memoryHeaps[heapIndex].size,
  }));
}

function survey(
  vk: Vulkan,
  instance: Handle,
  { handle, name, properties, queueFamily, timestampBits }: Candidate,
): Adapter {
  const { limits, deviceType, vendorID } = properties;
  const offered = extensionsOf(vk, (count, items) =>
    vk.vkEnumerateDeviceExtensionProperties(handle, null, count, items),
  );

  /** A structure of an extension that the device lacks may not be asked for, and reads as zeros. */
  const ask = <Name extends Structure>(kind: "Properties" | "Features", name: Name, extension?: string): Filled<Name> =>
    filled(vk, name, (next) => {
      if (extension !== undefined && !offered.includes(extension)) return;
      vk[`vkGetPhysicalDevice${kind}2`](handle, vk.blank(`VkPhysicalDevice${kind}2`, next));
    });
  const { features } = filled(vk, "VkPhysicalDeviceFeatures2", (to) => vk.vkGetPhysicalDeviceFeatures2(handle, to));
  const atomics = ask("Features", "VkPhysicalDeviceShaderAtomicFloatFeaturesEXT", FLOAT_ATOMICS);
  const clocks = ask("Features", "VkPhysicalDeviceShaderClockFeaturesKHR", SHADER_CLOCK);
  const subgroups = ask("Properties", "VkPhysicalDeviceSubgroupProperties");
  const sizes = ask("Properties", "VkPhysicalDeviceSubgroupSizeControlProperties", "VK_EXT_subgroup_size_control");
  const floats = ask("Properties", "VkPhysicalDeviceFloatControlsProperties", FLOAT_CONTROLS);
  const driver = ask("Properties", "VkPhysicalDeviceDriverProperties", "VK_KHR_driver_properties");
  const { maxMemoryAllocationSize } = ask("Properties", "VkPhysicalDeviceMaintenance3Properties");

  const dots = ask("Features", "VkPhysicalDeviceShaderIntegerDotProductFeatures", DOT_PRODUCTS);
  const hasMatrices =
    // Lavapipe offers its matrices at any width of vector, and crashes on them but at its usual one.
    (deviceType !== VK.PHYSICAL_DEVICE_TYPE_CPU || subgroups.subgroupSize === LAVAPIPE_SUBGROUP) &&
    MATRIX_EXTENSIONS.every((extension) => offered.includes(extension)) &&
    MATRIX_FEATURES.every(([structure, wanted]) =>
      Object.keys(wanted).every((member) => Reflect.get(ask("Features", structure), member)),
    ) &&
    sizes.requiredSubgroupSizeStages & VK.SHADER_STAGE_COMPUTE_BIT &&
    floats.shaderRoundingModeRTEFloat16 &&
    floats.shaderSignedZeroInfNanPreserveFloat16 &&
    floats.roundingModeIndependence !== VK.SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  const subgroup = Math.max(sizes.minSubgroupSize, Math.min(MATRIX_SUBGROUP, subgroups.subgroupSize));

  const gcn = offered.includes(GCN_SHADER);
  const clock = gcn && features.shaderInt64 ? "amd" : "khr";
  // Chips before RDNA have subgroups of 64 only. Taking a counter for narrower than it is costs range, never truth.
  const clockBits = vendorID === AMD && sizes.minSubgroupSize !== 64 ? RDNA_CLOCK_BITS : 32;
  const operations = VK.SUBGROUP_FEATURE_BASIC_BIT | VK.SUBGROUP_FEATURE_ARITHMETIC_BIT;
  const target: GpuFeatures = {
    ...MINIMAL_FEATURES,
    threads:
      2 ** Math.floor(Math.log2(Math.min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]))),
    sharedWords: Math.floor(limits.maxComputeSharedMemorySize / 4),
    bindings: bindingsOf(limits),
    int64: features.shaderInt64 !== 0,
    // Lowering tests and takes apart a float64 by its bits.
    float64: features.shaderFloat64 !== 0 && features.shaderInt64 !== 0,
    subgroups:
      (subgroups.supportedStages & VK.SHADER_STAGE_COMPUTE_BIT) !== 0 &&
      (subgroups.supportedOperations & operations) === operations,
    floatAtomics: atomics.shaderBufferFloat32AtomicAdd !== 0,
    widensHalves: true,
    dotsBytes: dots.shaderIntegerDotProduct !== 0,
    matrixUnits: hasMatrices ? findMatrixUnits(vk, instance, handle, subgroup) : undefined,
    cubeFaces: gcn,
    clockBits: clock === "amd" || clocks.shaderSubgroupClock ? clockBits : 0,
  };
  const needed = {
    [FLOAT_CONTROLS]: offered.includes(FLOAT_CONTROLS),
    [FLOAT_ATOMICS]: target.floatAtomics,
    [SHADER_CLOCK]: clock === "khr" && target.clockBits > 0,
    [GCN_SHADER]: gcn,
    [DOT_PRODUCTS]: target.dotsBytes,
    [PORTABLE_DEVICE]: offered.includes(PORTABLE_DEVICE),
    ...Object.fromEntries(MATRIX_EXTENSIONS.map((extension) => [extension, target.matrixUnits !== undefined])),
  };
  const software = deviceType === VK.PHYSICAL_DEVICE_TYPE_CPU;
  const about = [KINDS.get(deviceType), `${driver.driverName} ${driver.driverInfo}`.trim()];
  return {
    handle,
    description: [name, ...about.filter(Boolean)].join(", "),
    unified: software || deviceType === VK.PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    software,
    queueFamily,
    timestampBits,
    limits,
    maxBufferBytes: 16 * Math.floor(Math.min(limits.maxStorageBufferRange, maxMemoryAllocationSize) / 16),
    target,
    spirv: { clock, ...floatModes(floats) },
    extensions: Object.entries(needed).flatMap(([extension, isNeeded]) => (isNeeded ? [extension] : [])),
  };
}

function floatModes(floats: Filled<"VkPhysicalDeviceFloatControlsProperties">): Omit<SpirvFeatures, "clock"> {
  const widths = (mode: "SignedZeroInfNanPreserve" | "DenormPreserve"): (32 | 64)[] =>
    ([32, 64] as const).filter((width) => floats[`shader${mode}Float${width}`]);
  const denormPreserve = widths("DenormPreserve");
  // Such a device must treat the subnormals of all widths alike.
  const tied = floats.denormBehaviorIndependence === VK.SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  return {
    signedZeroInfNanPreserve: widths("SignedZeroInfNanPreserve"),
    denormPreserve: tied && denormPreserve.length < 2 ? [] : denormPreserve,
  };
}

export function createDevice(vk: Vulkan, { handle, queueFamily, target, extensions }: Adapter): Handle {
  let pNext: unknown = null;
  if (extensions.includes(FLOAT_ATOMICS)) {
    pNext = vk.link("VkPhysicalDeviceShaderAtomicFloatFeaturesEXT", { pNext, shaderBufferFloat32AtomicAdd: 1 });
  }
  if (extensions.includes(SHADER_CLOCK)) {
    pNext = vk.link("VkPhysicalDeviceShaderClockFeaturesKHR", { pNext, shaderSubgroupClock: 1 });
  }
  if (extensions.includes(DOT_PRODUCTS)) {
    pNext = vk.link("VkPhysicalDeviceShaderIntegerDotProductFeatures", { pNext, shaderIntegerDotProduct: 1 });
  }
  for (const [structure, wanted] of target.matrixUnits ? MATRIX_FEATURES : [])
    pNext = vk.link(structure, { pNext, ...wanted });
  const info = tagged("VkDeviceCreateInfo", {
    pNext,
    queueCreateInfoCount: 1,
    pQueueCreateInfos: tagged("VkDeviceQueueCreateInfo", {
      queueFamilyIndex: queueFamily,
      queueCount: 1,
      pQueuePriorities: [0.5],
    }),
    enabledExtensionCount: extensions.length,
    ppEnabledExtensionNames: extensions,
    // Every conforming device has robust access.
    pEnabledFeatures: {
      robustBufferAccess: 1,
      shaderInt64: Number(target.int64),
      shaderFloat64: Number(target.float64),
    },
  });
  return created("open the device", (device) => vk.vkCreateDevice(handle, info, null, device));
}
