import { onDevices } from "./harness.ts";
import { remoteSuite } from "./remote-suite.ts";

onDevices("tensors", (device) => remoteSuite(device, device === "vulkan"), ["vulkan", "webgpu"]);
