import { compileModule, listModule } from "../backends/machine/module.ts";
import type { CpuImage } from "../image/image.ts";
import type { IsaName } from "../image/target.ts";
import type { CpuBackEnd } from "./cpu.ts";
import { MACHINES } from "./machines.ts";

/** Its code suits every operating system, since only the device's support code meets C. */
export function nativeBackEnd(name: IsaName): CpuBackEnd {
  const [isa, tuning] = MACHINES[name];
  return {
    target: isa.target,
    tuning,
    emit(module): Pick<CpuImage, "code" | "entry"> {
      const { bytes, entries } = compileModule(module, isa);
      return { code: bytes.slice(), entry: entries[0] };
    },
    list: (module) => listModule(module, isa),
  };
}
