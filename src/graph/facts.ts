/** What a graph under construction may assume about its sizes and inputs, and the guards that make it so. */

import { present } from "../error.ts";
import { type Condition, formatCondition, holds, negate, settle } from "./condition.ts";
import { countOf, elementsOf, fetchDataSync, isAllOnes, type TensorData, type TensorHandle } from "./data.ts";
import { isInteger } from "./dtype.ts";
import type { Value } from "./graph.ts";
import { MAX_SYMBOL } from "./limits.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";

/** Where a call gives a symbol its value: an axis of an input, or an element of one. */
export type Origin = { readonly input: number } & ({ readonly axis: number } | { readonly element: number });

/** A symbol that each call binds, to `least` or more. */
export interface CallSymbol {
  readonly name: string;
  readonly origin: Origin;
  readonly least: number;
  /** It takes the opposite of the element. */
  readonly isNegated?: boolean;
  /** The element must be no whole number, where any other must be one. Such a symbol is only a guard. */
  readonly isFraction?: boolean;
}

import { inOwnNames, type NamedInputs, OWN_SYMBOL } from "./symbol-names.ts";

/** Sizes 0 and 1 are compiled as constants, because broadcasting and reshaping treat them specially. */
export const LEAST_SYMBOLIC_SIZE = 2;

/** Inputs up to this many elements may steer compilation. Shapes, axes and flags are far smaller. */
export const MAX_STEERING_ELEMENTS = 64;

export const canSteer = ({ shape }: TensorHandle): boolean => countOf(shape) <= MAX_STEERING_ELEMENTS;

/**
 * While a program is specialised, `Facts` knows one real call. A question is answered for that call, and the answer
 * becomes a guard that later calls must pass. With no call, as under `trace`, only what can be proved is known.
 */
export class Facts {
  readonly symbols: Map<string, CallSymbol> = new Map();
  readonly guards: Map<string, Condition> = new Map();
  /** Inputs whose exact contents were used, by position. */
  readonly pinned: Map<number, TensorData> = new Map();
  /** The inputs that `isAllOnes` was asked of, with the answer. */
  readonly masks: Map<number, boolean> = new Map();
  /** Whether the graph has a check, a branch or a loop: a place where the run may differ from what the compiler took for true. */
  hasGuessed = false;
  private readonly hints: Map<string, number> = new Map();
  private readonly arguments: Map<Value, { input: number; data: TensorHandle }> = new Map();
  /** The symbols that `fresh` has made, each with its position among them. */
  private readonly freshSymbols: Map<string, number> = new Map();

  /** For messages, where the call is of a model. */
  inputs: NamedInputs = [];

  /** An error's message in the model's names. Failing those it has this call's sizes. */
  inWords(message: string): string {
    return inOwnNames(message, this.inputs).replace(OWN_SYMBOL, (symbol) => String(this.hints.get(symbol) ?? symbol));
  }

  /** A symbol for a size that depends on data. */
  fresh(): sz.Polynomial {
    const symbol = sz.dataSymbol(`_${this.freshSymbols.size}`);
    this.freshSymbols.set(symbol.key, this.freshSymbols.size);
    return symbol;
  }

  /** Gives a test of whether a size mentions a symbol that `fresh` makes from now on. */
  watchFresh(): (size: Size) => boolean {
    const first = this.freshSymbols.size;
    return (size) => sz.someVariable(size, ({ key }) => (this.freshSymbols.get(key) ?? -1) >= first);
  }

  /** A symbol that each call binds, and whose value in this call is `hint`. */
  declare(
    name: string,
    origin: Origin,
    hint: number,
    least: number,
    form?: Pick<CallSymbol, "isNegated" | "isFraction">,
  ): Size {
    this.symbols.set(name, { name, origin, least, ...form });
    this.hints.set(name, hint);
    return sz.symbol(name, least);
  }

  /** Records that the call passes `data` for a graph input. */
  pass(value: Value, input: number, data: TensorHandle): void {
    this.arguments.set(value, { input, data });
  }

  /** The size's value in this call, if the inputs decide it. Adds no guard, so it is for messages. */
  hint(size: Size): number | undefined {
    return sz.someVariable(size, ({ key }) => !this.hints.has(key)) ? undefined : sz.evaluate(size, this.hints);
  }

  /** The size with each symbol that this call binds replaced by its value. It adds no guard either. */
  withHints(size: Size): Size {
    return sz.substitute(size, ({ key }) => this.hints.get(key));
  }

  /** The condition's value, by proof or under a guard. Undefined when only the run will tell. */
  decide(condition: Condition): boolean | undefined {
    const settled = settle(condition);
    if (settled !== undefined || this.hint(condition.size) === undefined) return settled;
    const answer = holds(condition, this.hints);
    const guard = answer ? condition : negate(condition);
    this.guards.set(formatCondition(guard), guard);
    return answer;
  }

  /** The size as a number, under a guard: each other value compiles again. */
  concrete(size: Size): number | undefined {
    const value = this.hint(size);
    if (value !== undefined) this.decide({ relation: "==", size: sz.sub(size, value) });
    return value;
  }

  /** The contents of a small graph input, under a guard: each other content compiles again. */
  inputData(value: Value): TensorData | undefined {
    const argument = this.steering(value);
    if (argument === undefined) return undefined;
    for (const size of value.shape) this.concrete(size);
    const { dtype, shape, bytes } = fetchDataSync(argument.data);
    const data = { dtype, shape, bytes: new Uint8Array(bytes) };
    this.pinned.set(argument.input, data);
    return data;
  }

  /** Whether a value is a graph input that holds nothing but ones, under a guard. */
  isAllOnes(value: Value): boolean {
    const argument = this.arguments.get(value);
    if (argument === undefined) return false;
    const answer = isAllOnes(argument.data);
    this.masks.set(argument.input, answer);
    return answer;
  }

  /** The elements of a small integer graph input as sizes, so that other values need no new compilation. */
  inputSizes(value: Value): Size[] | undefined {
    const argument = this.steering(value);
    if (argument === undefined || !isInteger(value.dtype)) return undefined;
    const { input, data } = argument;
    const elements = Array.from<number | bigint, number>(elementsOf(fetchDataSync(data)), Number);
    // Symbols stay exact in a double. A flag such as INT64_MAX is pinned instead.
    if (elements.some((element) => Math.abs(element) > MAX_SYMBOL)) {
      this.inputData(value);
      return elements;
    }
    return this.declareElements(value, input, elements, 0);
  }

  /** An element of a small input of floats, if it is a whole number: a guard then fixes it. Another guard tells fractions. */
  wholeElement(value: Value, element: number): number | undefined {
    const argument = this.steering(value);
    if (argument === undefined) return undefined;
    const { input, data } = argument;
    const given = Number(elementsOf(fetchDataSync(data))[element]);
    if (!(given >= 0 && given <= MAX_SYMBOL)) return undefined;
    const isFraction = !Number.isInteger(given);
    const symbol = this.declare(`_in${input}_${element}`, { input, element }, given, 0, { isFraction });
    return isFraction ? undefined : this.concrete(symbol);
  }

  /** The elements of an integer input that holds nothing but sizes, of `LEAST_SYMBOLIC_SIZE` or more, as symbols. */
  sizeParameters(value: Value): Size[] {
    const { input, data } = present(this.arguments.get(value), "argument with the sizes");
    return this.declareElements(
      value,
      input,
      Array.from<number | bigint, number>(elementsOf(fetchDataSync(data)), Number),
      LEAST_SYMBOLIC_SIZE,
    );
  }

  private declareElements(value: Value, input: number, elements: readonly number[], least: number): Size[] {
    for (const size of value.shape) this.concrete(size);
    return elements.map((hint, element) => {
      const [name, origin] = [`_in${input}_${element}`, { input, element }];
      // No symbol is negative, so a negative element is the opposite of one.
      return hint < 0
        ? sz.mul(this.declare(name, origin, -hint, 1, { isNegated: true }), -1)
        : this.declare(name, origin, hint, least);
    });
  }

  private steering(value: Value): { input: number; data: TensorHandle } | undefined {
    const argument = this.arguments.get(value);
    return argument && canSteer(argument.data) ? argument : undefined;
  }
}
