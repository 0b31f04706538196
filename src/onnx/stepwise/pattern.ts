/**
 * Matches regular expressions by Thompson's method, which follows every path at once. JavaScript's own engine backtracks, so
 * one short string could keep it busy for years, and it prefers the first alternative where ONNX Runtime takes the longest.
 */

import { overLimit } from "../../graph/limits.ts";
import type { Stages } from "../../stages.ts";
import { type Expression, parsePattern } from "./pattern-syntax.ts";

interface State {
  /** With none, the state only forks. */
  readonly test?: RegExp;
  readonly takes?: boolean;
  readonly next: State[];
  /** The last round in which a path came here. Of the paths that meet, the one that started first goes on. */
  round: number;
}

type Span = readonly [start: number, end: number];

const MAX_STATES = 100_000;
/** A search pauses after trying about this many states. */
const STATES_IN_A_STAGE = 20_000;

const widthAt = (text: string, position: number): number => ((text.codePointAt(position) ?? 0) > 0xffff ? 2 : 1);

export class Pattern {
  private readonly final: State = { next: [], round: 0 };
  private readonly start: State;
  private states = 0;
  private round = 0;
  private tries = 0;

  constructor(source: string) {
    this.start = this.before(parsePattern(source), this.final);
  }

  *matches(text: string): Stages<boolean> {
    return (yield* this.search(text, 0, true))?.[1] === text.length;
  }

  /** The matches from left to right. After one that is empty or not `wanted`, the search goes on one character later. */
  *findAll(text: string, wanted: (start: number, end: number) => boolean): Stages<Span[]> {
    const spans: Span[] = [];
    for (let from = 0; from <= text.length; ) {
      const [start, end] = (yield* this.search(text, from, false)) ?? [];
      if (start === undefined || end === undefined) break;
      const isKept = wanted(start, end);
      from = isKept && end > start ? end : start + widthAt(text, start);
      if (isKept) spans.push([start, from]);
    }
    return spans;
  }

  /** The longest of the leftmost matches. */
  private *search(text: string, from: number, isAnchored: boolean): Stages<Span | undefined> {
    let best: Span | undefined;
    let paths: [state: State, start: number][] = [];
    for (let at = from; at <= text.length; at += widthAt(text, at)) {
      if (!best && (!isAnchored || at === from)) paths.push([this.start, at]);
      if (paths.length === 0) break;
      const [onward, round]: [typeof paths, number] = [[], ++this.round];
      for (const [first, start] of paths) {
        if (best && start > best[0]) break;
        const open = [first];
        for (let state = open.pop(); state; state = open.pop()) {
          if (state.round === round) continue;
          state.round = round;
          this.tries++;
          if (state === this.final) best = [start, at];
          if (state.test) state.test.lastIndex = at;
          if (state.test?.test(text) === false) continue;
          if (state.takes) onward.push([state.next[0], start]);
          else for (const next of state.next) open.push(next);
        }
      }
      paths = onward;
      if (this.tries < STATES_IN_A_STAGE) continue;
      this.tries = 0;
      yield;
    }
    return best;
  }

  /** A state from which the expression leads to `next`. */
  private before(expression: Expression, next: State): State {
    if (++this.states > MAX_STATES) throw overLimit("a pattern has too many states", MAX_STATES);
    const fork = (...choices: State[]): State => ({ next: choices, round: 0 });
    switch (expression.kind) {
      case "takes":
      case "asserts":
        return { ...fork(next), test: expression.test, takes: expression.kind === "takes" };
      case "all":
        return expression.parts.reduceRight((rest, part) => this.before(part, rest), next);
      case "any":
        return { next: expression.parts.map((part) => this.before(part, next)), round: 0 };
      case "repeats": {
        const { part, least, most } = expression;
        let state = fork(next);
        if (most === Infinity) state.next.push(this.before(part, state));
        else for (let i = least; i < most; i++) state = fork(this.before(part, state), next);
        for (let i = 0; i < least; i++) state = this.before(part, state);
        return state;
      }
    }
  }
}
