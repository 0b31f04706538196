/** A plan as text. */

import { formatCondition } from "../graph/condition.ts";
import * as sz from "../graph/size.ts";
import { runBuffers, setupLaunches } from "../image/plan.ts";
import { nameKernel } from "../kernel/print.ts";
import type { Dense, Plan, PlanBuffer, Step } from "./plan.ts";

export function printPlan(plan: Plan): string {
  const numbers = new Map<PlanBuffer, number>();
  const name = (buffer: PlanBuffer): string => {
    if (!numbers.has(buffer)) numbers.set(buffer, numbers.size);
    return `${buffer.storage.kind}${numbers.get(buffer)}`;
  };
  const names = (tensors: readonly Dense[]): string => tensors.map(({ buffer }) => name(buffer)).join(", ");
  const block = (steps: readonly Step[]): string[] => steps.flatMap(lines).map((line) => `  ${line}`);

  const lines = (step: Step): string | string[] => {
    switch (step.kind) {
      case "launch": {
        const [target, ...sources] = step.buffers.map(name);
        const extents = sz.formatShape(step.kernel.axes.map(({ extent }) => extent));
        return `${target} = ${nameKernel(step.kernel)}${extents}(${sources.join(", ")})`;
      }
      case "check":
        return `check ${formatCondition(step.condition)}`;
      case "assign":
        return step.symbols.length === 0 ? [] : `${step.symbols.join(", ")} = ${step.sizes.map(sz.keyOf).join(", ")}`;
      case "read":
        return `${step.symbol} = read ${name(step.buffer)}`;
      case "reserve":
        return `reserve ${name(step.buffer)}[${sz.keyOf(step.length)}]${step.keep ? ", keeping its contents" : ""}`;
      case "swap":
        return `swap ${name(step.current)}, ${name(step.next)}`;
      case "routine":
        return `${names(step.outputs)} = routine ${step.routine.name}(${names(step.inputs)})`;
      case "branch":
        return [`if ${formatCondition(step.condition)}:`, ...block(step.whenTrue), "else:", ...block(step.whenFalse)];
      case "while":
        return [`while ${formatCondition(step.condition)}:`, ...block(step.body)];
    }
  };
  const setup = block(setupLaunches(runBuffers(plan)));
  return [
    ...(setup.length > 0 ? ["at load:", ...setup] : []),
    "each run:",
    ...block(plan.steps),
    `  return ${names(plan.outputs)}`,
  ].join("\n");
}
