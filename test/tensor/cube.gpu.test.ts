import { cubeSuite } from "./cube-suite.ts";
import { onDevices } from "./harness.ts";

onDevices("cube maps", cubeSuite, ["vulkan", "webgpu"]);
