/**
 * A plan as generated code. Its steps are numbered, and the frame holds the number of the next, so the code can return
 * to the host after any step, or between a kernel's tasks, and be entered again. A table gives each step its action:
 * one for each distinct kernel, and one for each step of control.
 */

import { present } from "../../error.ts";
import type { Condition } from "../../graph/condition.ts";
import { MAX_SYMBOL } from "../../graph/limits.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { FRAME, Status, THREADS } from "../../image/frame.ts";
import type { CpuImage, FrameLayout, NumberedStep } from "../../image/image.ts";
import { allSteps, runBuffers, setupLaunches } from "../../image/plan.ts";
import { nameKernel } from "../../kernel/print.ts";
import type { Launch, Plan, PlanBuffer, Step } from "../../schedule/plan.ts";
import { buildFunction, type SsaBuilder, type ValueOrLiteral } from "../../ssa/builder.ts";
import type { Module, SsaFunction, Target, Value } from "../../ssa/ssa.ts";
import type { Stages } from "../../stages.ts";
import { cast, elementOf } from "../numbers.ts";
import { type Lookup, lowerSize, lowerWideSize } from "../sizes.ts";
import { readWord, writeWord } from "./frame.ts";
import { type LoweredKernel, lowerKernel } from "./kernel.ts";
import { poolFunctions } from "./pool.ts";
import { currentRecord, encodeSteps, passArguments, readRecord, type StepEntry } from "./step-table.ts";

/** A step with its successors. A `branch` or `while` goes to `otherwise` if its condition fails. */
interface Numbered extends NumberedStep<Launch> {
  next: number;
  otherwise?: number;
}

/** Gives each symbol and buffer its words of the frame, as they are asked for. */
class FrameWords {
  words: number = FRAME.size;
  readonly symbols: Map<string, number> = new Map();
  readonly buffers: Map<PlanBuffer, number> = new Map();

  symbol(name: string): number {
    return name === THREADS ? FRAME.threads : this.wordOf(this.symbols, name, 1);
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

export interface LoweredPlan extends Pick<CpuImage, "table" | "counts" | "costs"> {
  /** It exports the plan's entry, which takes a frame and returns a `Status`. */
  readonly module: Module;
  /** A run starts at 0. */
  readonly steps: readonly Numbered[];
  /** The step at which each launch for a derived buffer starts, and after which the code stops. */
  readonly setup: ReadonlyMap<Launch, number>;
  readonly frame: FrameLayout<Launch>;
}

/** Engines compile small functions sooner, and limit the locals in one. */
const ACTIONS_IN_A_FUNCTION = 32;
/** The fuel that any step takes, so that a loop with no work in it still runs out. */
const STEP_COST = 16;

/** Builds the code of a step, and gives its `Status`. */
type Action = (b: SsaBuilder, frame: Value) => ValueOrLiteral;

/** It pauses after each kernel. */
export function* lowerPlan(plan: Plan, target: Target): Stages<LoweredPlan> {
  const steps = numberSteps(plan.steps);
  const setup = new Map<Launch, number>();
  const stop = steps.length - 1;
  const buffers = runBuffers(plan);
  for (const step of setupLaunches(buffers)) setup.set(step, steps.push({ step, next: stop }) - 1);

  const layout = new FrameWords();
  const pool = poolFunctions(target);
  const launch = buildLaunchStep(target, pool.launch);
  const kernels: LoweredKernel[] = [];
  const actions: Action[] = [];
  const actionOfKey = new Map<string, number>();

  const late = new Set(steps.flatMap(({ step }) => symbolsSetBy(step)));
  const mayBeExcessive = (count: Size): boolean =>
    sz.nameOf(count) === undefined && sz.namesOf(count).some((name) => late.has(name));

  const addKernelAction = ({ key, kernel }: Launch): void => {
    const lowered = lowerKernel(`${nameKernel(kernel)}_${kernels.length}`, kernel, target);
    kernels.push(lowered);
    actionOfKey.set(key, actions.length);
    actions.push((b, frame) => {
      // The host has checked the counts that it knew before the run.
      for (const count of [lowered.taskCount, ...lowered.extents].filter(mayBeExcessive)) {
        b.if(b.lt(MAX_SYMBOL, unwrapped(b, frame, layout, count)), () => b.return(Status.NeedsHost));
      }
      const size = sizesIn(b, frame, layout);
      return b.call(launch, frame, b.functionAddress(lowered.fn), size(lowered.taskCount), size(lowered.taskCost));
    });
  };
  for (const { step } of steps) {
    if (step.kind !== "launch" || actionOfKey.has(step.key)) continue;
    addKernelAction(step);
    yield;
  }
  const entries = steps.map((numbered): StepEntry => {
    const { step, next } = numbered;
    if (step.kind !== "launch") {
      return { action: actions.push((b, frame) => lowerControl(b, frame, layout, numbered)) - 1, next, words: [] };
    }
    const pointers = step.buffers.map((buffer) => layout.buffer(buffer));
    return {
      action: present(actionOfKey.get(step.key), "action"),
      next,
      words: pointers.concat(step.symbols.map((name) => layout.symbol(name))),
    };
  });

  const parts = Array.from({ length: Math.ceil(actions.length / ACTIONS_IN_A_FUNCTION) }, (_, part) =>
    buildFunction(`actions_${part}`, target, 2, (b, [frame, number]) => {
      const first = part * ACTIONS_IN_A_FUNCTION;
      const end = Math.min(actions.length, first + ACTIONS_IN_A_FUNCTION);
      return choose(b, number, first, end, (chosen) => actions[chosen](b, frame));
    }),
  );
  const entry = buildEntry(target, parts);
  const functions = [entry, ...parts, launch, ...kernels.map(({ fn }) => fn), ...pool.functions];
  // The host reads and writes these words too, whether or not any code does.
  for (const buffer of buffers) layout.buffer(buffer);
  for (const name of [...late, ...sizesForHost(plan).flatMap(sz.namesOf)]) layout.symbol(name);
  const argumentWords = entries.reduce((most, { words }) => Math.max(most, words.length), 0);
  return {
    module: { functions, exports: [entry] },
    steps,
    setup,
    frame: { words: layout.words, argumentWords, symbols: layout.symbols, buffers: layout.buffers },
    table: encodeSteps(entries),
    counts: distinct(kernels.flatMap(({ taskCount, extents }) => [taskCount, ...extents])),
    costs: kernels.map(({ taskCount, taskCost }) => sz.mul(taskCount, taskCost)),
  };
}

const distinct = (sizes: readonly Size[]): Size[] => [...new Map(sizes.map((size) => [sz.keyOf(size), size])).values()];

/** Lowers sizes whose symbols are in the frame, and reads each symbol once. */
function sizesIn(b: SsaBuilder, frame: Value, layout: FrameWords): (size: Size) => Value {
  const read = new Map<string, Value>();
  const lookup: Lookup = ({ kind, key }) => {
    if (kind === "variable" && !read.has(key)) read.set(key, readWord(b, frame, layout.symbol(key)));
    return read.get(key);
  };
  return (size) => lowerSize(b, size, lookup);
}

/** A size as an `f64`. A product of sizes from data may wrap in any integer, and then look small. */
const unwrapped = (b: SsaBuilder, frame: Value, layout: FrameWords, size: Size): Value =>
  lowerSize(
    b,
    size,
    ({ kind, key }) => (kind === "variable" ? b.convert(readWord(b, frame, layout.symbol(key)), "f64") : undefined),
    "f64",
  );

function symbolsSetBy(step: Numbered["step"]): readonly string[] {
  if (step.kind === "read") return [step.symbol];
  return step.kind === "assign" ? step.symbols : step.kind === "routine" ? step.binds : [];
}

/** (frame, kernel, tasks, cost of each): all of a launch step that does not depend on its kernel. */
function buildLaunchStep(target: Target, launch: SsaFunction): SsaFunction {
  return buildFunction("launch_step", target, 4, (b, [frame, kernel, tasks, cost]) => {
    const record = currentRecord(b, frame);
    passArguments(b, frame, record);
    const status = b.call(launch, frame, kernel, tasks, cost);
    b.if(b.eq(status, Status.Running), () => writeWord(b, frame, FRAME.step, readRecord(b, record, "next")));
    return status;
  });
}

function lowerControl(b: SsaBuilder, frame: Value, layout: FrameWords, { step, next, otherwise }: Numbered): Status {
  const size = sizesIn(b, frame, layout);
  const wide = (x: Size): Value => lowerWideSize(b, x, ({ key }) => readWord(b, frame, layout.symbol(key)));
  const holds = ({ relation, size: x }: Condition, lower = wide): Value =>
    b.compare(({ "==": "eq", "!=": "ne", ">=": "le" } as const)[relation], 0, lower(x));
  let following = b.word(next);
  switch (step.kind) {
    case "check": {
      // Integers may wrap and floats may round, but not both to a wrong answer.
      const unwrappedHolds = holds(step.condition, (x) => unwrapped(b, frame, layout, x));
      b.if(b.not(b.and(holds(step.condition), unwrappedHolds)), () => b.return(Status.NeedsHost));
      break;
    }
    case "assign":
      for (const [i, value] of step.sizes.map(size).entries())
        writeWord(b, frame, layout.symbol(step.symbols[i]), value);
      break;
    case "read": {
      const { dtype } = step.buffer;
      const stored = b.load(elementOf(dtype), { base: readWord(b, frame, layout.buffer(step.buffer)), offset: 0 });
      const value = cast(b, stored, dtype === "bool" ? "uint8" : dtype, "int64");
      const isTooLarge = dtype === "uint64" ? b.compare("ult", MAX_SYMBOL, value) : b.lt(MAX_SYMBOL, value);
      b.if(isTooLarge, () => b.return(Status.NeedsHost));
      writeWord(b, frame, layout.symbol(step.symbol), b.max(value, 0));
      break;
    }
    case "reserve": {
      const capacity = b.convert(readWord(b, frame, layout.buffer(step.buffer) + 1), "f64");
      b.if(b.lt(capacity, unwrapped(b, frame, layout, step.length)), () => b.return(Status.NeedsHost));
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
      return step.kind === "stop" ? Status.Done : Status.NeedsHost;
  }
  writeWord(b, frame, FRAME.step, following);
  return Status.Running;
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
      const action = readRecord(b, currentRecord(b, frame), "action");
      const part = b.shr(action, Math.log2(ACTIONS_IN_A_FUNCTION));
      const status = choose(b, part, 0, parts.length, (chosen) => b.call(parts[chosen], frame, action));
      b.if(b.ne(status, Status.Running), () => b.return(status));
      const fuel = b.sub(readWord(b, frame, FRAME.fuel), STEP_COST);
      writeWord(b, frame, FRAME.fuel, fuel);
      return { next: [], repeat: b.and(b.lt(0, fuel), b.eq(readWord(b, frame, FRAME.stepping), 0)) };
    });
    return Status.OutOfFuel;
  });
}

/** A binary search for the case, from `first` to before `end`, that `selector` names. */
function choose(
  b: SsaBuilder,
  selector: Value,
  first: number,
  end: number,
  build: (chosen: number) => ValueOrLiteral,
): Value {
  if (end - first === 1) return b.word(build(first));
  const middle = (first + end) >> 1;
  return b.if(
    b.lt(selector, middle),
    () => [choose(b, selector, first, middle, build)],
    () => [choose(b, selector, middle, end, build)],
  )[0];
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
