/** Applies a step to expressions. The step is checked at once, and runs when a result is needed. */

import { attributedTo, TensorkilnError } from "../error.ts";
import { Builder } from "../graph/builder.ts";
import type { Facts } from "../graph/facts.ts";
import type { TensorType } from "../graph/graph.ts";
import type { Device } from "../runtime/device.ts";
import { Recent } from "../runtime/recent.ts";
import { backlogOf, computeEarly, limitChain } from "./evaluate.ts";
import { type Expression, isStatic, pendingResults, type Step, withOwnSymbols } from "./expression.ts";
import { currentDevice, currentScope, requireOpen, type Scope } from "./scope.ts";
import { type Tensor, withKnownShape, wrap } from "./tensor.ts";

/** The result types of recent calls are cached. This holds the distinct calls in one step of a large model. */
const MAX_CHECKED_OPERATIONS = 4096;
/** The same for whole functions, such as gradients. They get fewer entries, since each key is as long as its function. */
const MAX_CHECKED_FUNCTIONS = 64;

type Checked = Recent<readonly TensorType[]>;

const checkedOperations: Checked = new Recent(MAX_CHECKED_OPERATIONS);
const checkedFunctions: Checked = new Recent(MAX_CHECKED_FUNCTIONS);

/**
 * Outside a trace, an `eager` step runs at once and its operands' values are kept. That suits whole functions, such as a
 * gradient: their results are read one by one, and each read would run all of the function again.
 */
export function apply(step: Step, operands: readonly Expression[], eager = false): Tensor[] {
  const around = currentScope();
  let scope: Scope | undefined;
  let backlog = 1;
  for (const operand of operands) {
    if (operand.scope) requireOpen(step.name, operand.scope);
    // A size that depends on data is found now, since its symbol belongs to a graph that is gone. Outside a trace, a
    // tensor that is still running has symbols of its own, and need not be waited for.
    else if (around ? operand.serial < around.outermostStart : operand.state.kind !== "running")
      withKnownShape(operand);
    if ((operand.scope?.depth ?? -1) > (scope?.depth ?? -1)) scope = operand.scope;
    backlog += backlogOf(operand);
    operand.shared = true;
  }
  const device = commonDevice(step.name, operands);
  const types = resultTypes(step, operands, around?.facts, eager ? checkedFunctions : checkedOperations);
  const declared = around || device.blocks ? types : types.map(withOwnSymbols);
  const results = pendingResults(step, operands, declared, { device, scope, backlog });
  const tensors = results.map(wrap);
  if (around === undefined) {
    if (eager || !types.every(isStatic)) computeEarly(results, eager ? operands : []);
    else limitChain(results);
  }
  return tensors;
}

export function commonDevice(operation: string, operands: readonly Expression[]): Device {
  const device = operands[0]?.device ?? currentDevice();
  const stranger = operands.find((operand) => operand.device !== device);
  const around = currentScope();
  if (stranger === undefined || (around && !around.device)) return device;
  if (stranger.device.name === device.name) {
    throw new TensorkilnError("device", `${operation}: one tensor was lost when ${device.name} failed; make it again`);
  }
  const problem = `one tensor is on ${device.name} and another on ${stranger.device.name}`;
  throw new TensorkilnError("device", `${operation}: ${problem}. Move one with await t.to(device)`);
}

/** Checks the step and finds the types of its results, by building it into a graph that is thrown away. */
function resultTypes(
  step: Step,
  operands: readonly Expression[],
  facts: Facts | undefined,
  checked: Checked,
): readonly TensorType[] {
  const key =
    operands.every(isStatic) && `${operands.map(({ dtype, shape }) => `${dtype}[${shape}]`)} ${step.sizes} ${step.key}`;
  const remembered = key && checked.get(key);
  if (remembered) return remembered;
  try {
    const types = inferTypes(step, operands, facts);
    return key && types.every(isStatic) ? checked.add(key, types) : types;
  } catch (error) {
    throw attributedTo(step.name, (facts && errorInThisCall(step, operands, facts)) ?? error);
  }
}

function inferTypes(step: Step, operands: readonly TensorType[], facts: Facts | undefined): TensorType[] {
  const g = new Builder(facts);
  const inputs = operands.map((operand) => g.input(operand));
  return step.build(g, inputs, step.sizes).map(({ dtype, shape }) => ({ dtype, shape }));
}

/** Under `jit` a message would show our symbols for the arguments' sizes. Built with their values, the step shows those. */
function errorInThisCall(step: Step, operands: readonly TensorType[], facts: Facts): unknown {
  const seen = operands.map(({ dtype, shape }) => ({ dtype, shape: shape.map((size) => facts.withHints(size)) }));
  try {
    inferTypes(step, seen, facts);
    return undefined;
  } catch (error) {
    return error;
  }
}
