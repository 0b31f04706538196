import { onDevices } from "../tensor/harness.ts";
import { limitsSuite } from "./limits-suite.ts";

onDevices("limits", limitsSuite, ["vulkan", "webgpu"]);
