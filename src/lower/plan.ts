/**
 * A plan as generated code. Its steps are numbered, and the frame holds the number of the next, so the code can return
 * to the host after any step, or between a kernel's tasks, and be entered again.
 */

import { present } from "../error.ts";
import type { Condition } from "../graph/condition.ts";
import { MAX_SYMBOL } from "../graph/facts.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { nameKernel } from "../kernel/print.ts";
import {
  allSteps,
  type Launch,
  type Plan,
  type PlanBuffer,
  runBuffers,
  type Step,
  setupLaunches,
} from "../schedule/plan.ts";
import { buildFunction, type SsaBuilder } from "../ssa/builder.ts";
import type { Module, SsaFunction, Target, Value } from "../ssa/ssa.ts";
import { FRAME, readWord, Status, writeWord } from "./frame.ts";
import { type LoweredKernel, lowerKernel } from "./kernel.ts";
import { cast, elementOf } from "./numbers.ts";
import { poolFunctions } from "./pool.ts";
import { lowerSize } from "./sizes.ts";

/** A step with its successors. A `branch` or `while` goes to `otherwise` if its condition fails. */
export interface Numbered {
  readonly step: Step | { readonly kind: "stop" };
  next: number;
  otherwise?: number;
}

/** Which word of the frame holds what. A buffer has two: its address, and how many elements fit there. */
export class FrameLayout {
  words: number = FRAME.size;
  readonly symbols: Map<string, number> = new Map();
  readonly buffers: Map<PlanBuffer, number> = new Map();

  symbol(name: string): number {
    return this.wordOf(this.symbols, name, 1);
  }

  buffer(buffer: PlanBuffer): number {
    return this.wordOf(this.buffers, buffer, 2);
  }

  private wordOf<K>(words: Map<K, number>, key: K, count: number): number {
    if (!words.has(key)) {
      words.set(key, this.words);
      this.words += count;
    }
    return words.get(key) as number;
  }
}

export interface LoweredPlan {
  /** It exports the plan's entry, which takes a frame and returns a `Status`, and then the pool's `serve`. */
  readonly module: Module;
  /** A run starts at 0. */
  readonly steps: readonly Numbered[];
  /** The step at which each launch for a derived buffer starts, and after which the code stops. */
  readonly setup: ReadonlyMap<Launch, number>;
  readonly layout: FrameLayout;
  /** The most arguments that a kernel takes. */
  readonly argumentWords: number;
  /** The lengths of the kernels' loops, each of which must fit a signed 32-bit integer. */
  readonly counts: readonly Size[];
  /** Roughly the cycles that each kernel takes. */
  readonly costs: readonly Size[];
}

/** Engines compile small functions sooner, and limit the locals in one. */
const STEPS_IN_A_FUNCTION = 32;
/** The fuel that any step takes, so that a loop with no work in it still runs out. */
const STEP_COST = 16;

/** `moduleId` tells the pool's helpers whose code a job is in. */
export function lowerPlan(plan: Plan, target: Target, moduleId: number): LoweredPlan {
  const steps = numberSteps(plan.steps);
  const setup = new Map<Launch, number>();
  const stop = steps.length - 1;
  for (const launch of setupLaunches(runBuffers(plan))) setup.set(launch, steps.push({ step: launch, next: stop }) - 1);

  const layout = new FrameLayout();
  const pool = poolFunctions(target);
  const kernels = new Map<string, LoweredKernel>();
  let argumentWords = 0;

  const lowerStep = (b: SsaBuilder, frame: Value, { step, next, otherwise }: Numbered): void => {
    const size = (x: Size): Value => lowerSize(b, x, (name) => readWord(b, frame, layout.symbol(name)));
    const holds = ({ relation, size: x }: Condition): Value =>
      b.compare(({ "==": "eq", "!=": "ne", ">=": "le" } as const)[relation], 0, size(x));
    let following = b.word(next);
    switch (step.kind) {
      case "launch": {
        const kernel =
          kernels.get(step.key) ?? lowerKernel(`${nameKernel(step.kernel)}_${kernels.size}`, step.kernel, target);
        kernels.set(step.key, kernel);
        const words = [
          ...step.buffers.map((buffer) => layout.buffer(buffer)),
          ...step.symbols.map((name) => layout.symbol(name)),
        ];
        argumentWords = Math.max(argumentWords, words.length);
        const passed = readWord(b, frame, FRAME.arguments);
        for (const [i, word] of words.entries()) writeWord(b, passed, i, readWord(b, frame, word));
        const status = b.call(
          pool.launch,
          frame,
          b.functionAddress(kernel.fn),
          size(kernel.taskCount),
          size(kernel.taskCost),
          moduleId,
        );
        b.if(b.ne(status, Status.Running), () => b.return(status));
        break;
      }
      case "check":
        b.if(b.not(holds(step.condition)), () => b.return(Status.NeedsHost));
        break;
      case "assign":
        for (const [i, value] of step.sizes.map(size).entries())
          writeWord(b, frame, layout.symbol(step.symbols[i]), value);
        break;
      case "read": {
        const { dtype } = step.buffer;
        const stored = b.load(elementOf(dtype), { base: readWord(b, frame, layout.buffer(step.buffer)), offset: 0 });
        const value = cast(b, stored, dtype === "bool" ? "uint8" : dtype, "int64");
        const whenNegative = dtype === "uint64" ? MAX_SYMBOL : 0;
        writeWord(
          b,
          frame,
          layout.symbol(step.symbol),
          b.select(b.lt(value, 0), whenNegative, b.min(value, MAX_SYMBOL)),
        );
        break;
      }
      case "reserve": {
        // In 64 bits on every target, so that a length too large for the target is seen and refused.
        const length = lowerSize(
          b,
          step.length,
          (name) => b.convert(readWord(b, frame, layout.symbol(name)), "i64"),
          "i64",
        );
        const capacity = b.convert(readWord(b, frame, layout.buffer(step.buffer) + 1), "i64");
        b.if(b.compare("ult", capacity, length), () => b.return(Status.NeedsHost));
        break;
      }
      case "swap":
        for (const half of [0, 1]) {
          const words = [layout.buffer(step.current) + half, layout.buffer(step.next) + half];
          for (const [i, value] of words.map((word) => readWord(b, frame, word)).entries())
            writeWord(b, frame, words[1 - i], value);
        }
        break;
      case "branch":
      case "while":
        following = b.select(holds(step.condition), following, present(otherwise, "successor"));
        break;
      case "routine":
      case "stop":
        b.return(step.kind === "stop" ? Status.Done : Status.NeedsHost);
        return;
    }
    writeWord(b, frame, FRAME.step, following);
  };

  const parts = Array.from({ length: Math.ceil(steps.length / STEPS_IN_A_FUNCTION) }, (_, part) =>
    buildFunction(`steps_${part}`, target, 2, (b, [frame, number]) => {
      const first = part * STEPS_IN_A_FUNCTION;
      choose(b, number, first, Math.min(steps.length, first + STEPS_IN_A_FUNCTION), (i) =>
        lowerStep(b, frame, steps[i]),
      );
      return Status.Running;
    }),
  );
  const entry = buildEntry(target, parts);
  const functions = [entry, ...parts, ...[...kernels.values()].map(({ fn }) => fn), ...pool.functions];
  const counts = [...kernels.values()].flatMap(({ taskCount, extents }) => [taskCount, ...extents]);
  const costs = [...kernels.values()].map(({ taskCount, taskCost }) => sz.mul(taskCount, taskCost));
  // The host reads and writes these words too, whether or not any code does.
  for (const buffer of runBuffers(plan)) layout.buffer(buffer);
  for (const name of sizesForHost(plan).flatMap(sz.namesOf)) layout.symbol(name);
  return { module: { functions, exports: [entry, pool.serve] }, steps, setup, layout, argumentWords, counts, costs };
}

function sizesForHost({ steps, outputs }: Plan): Size[] {
  const routines = allSteps(steps).flatMap((step) =>
    step.kind === "routine" ? [...step.inputs, ...step.outputs] : [],
  );
  return [...outputs, ...routines].flatMap(({ shape }) => shape);
}

function buildEntry(target: Target, parts: readonly SsaFunction[]): SsaFunction {
  return buildFunction("run", target, 1, (b, [frame]) => {
    b.loop([], () => {
      const number = readWord(b, frame, FRAME.step);
      choose(b, b.shr(number, Math.log2(STEPS_IN_A_FUNCTION)), 0, parts.length, (part) => {
        const status = b.call(parts[part], frame, number);
        b.if(b.ne(status, Status.Running), () => b.return(status));
      });
      const fuel = b.sub(readWord(b, frame, FRAME.fuel), STEP_COST);
      writeWord(b, frame, FRAME.fuel, fuel);
      return { next: [], repeat: b.and(b.lt(0, fuel), b.eq(readWord(b, frame, FRAME.stepping), 0)) };
    });
    return Status.OutOfFuel;
  });
}

/** A binary search for the case, from `first` to before `end`, that `selector` names. */
function choose(b: SsaBuilder, selector: Value, first: number, end: number, build: (chosen: number) => void): void {
  const middle = (first + end) >> 1;
  if (end - first === 1) build(first);
  else
    b.if(
      b.lt(selector, middle),
      () => choose(b, selector, first, middle, build),
      () => choose(b, selector, middle, end, build),
    );
}

/** Numbers the steps in the order of their text, and ends with a stop. */
function numberSteps(top: readonly Step[]): Numbered[] {
  const steps: Numbered[] = [];
  /** Edges that lead to whichever step comes next. */
  type Open = (successor: number) => void;
  const append = (step: Numbered["step"], open: readonly Open[]): Numbered => {
    for (const connect of open) connect(steps.length);
    steps.push({ step, next: -1 });
    return steps[steps.length - 1];
  };
  const block = (source: readonly Step[], entering: readonly Open[]): readonly Open[] =>
    source.reduce((open, step) => {
      if (step.kind === "assign" && step.symbols.length === 0) return open;
      const [number, numbered] = [steps.length, append(step, open)];
      const edge = (name: "next" | "otherwise"): Open[] => [
        (successor) => Object.assign(numbered, { [name]: successor }),
      ];
      if (step.kind === "branch")
        return [...block(step.whenTrue, edge("next")), ...block(step.whenFalse, edge("otherwise"))];
      if (step.kind !== "while") return edge("next");
      for (const connect of block(step.body, edge("next"))) connect(number);
      return edge("otherwise");
    }, entering);
  append({ kind: "stop" }, block(top, []));
  return steps;
}
