/** Reads a regular expression in the syntax of RE2, which ONNX specifies. */

import { TensorkilnError } from "../../error.ts";
import { MAX_NESTING } from "../../graph/limits.ts";

export type Expression =
  /** `test` is a sticky expression of JavaScript that cannot backtrack. It takes one character, or none if it `asserts`. */
  | { readonly kind: "takes" | "asserts"; readonly test: RegExp }
  | { readonly kind: "all" | "any"; readonly parts: readonly Expression[] }
  | { readonly kind: "repeats"; readonly part: Expression; readonly least: number; readonly most: number };

/** RE2's. */
const MAX_REPEATS = 1000;

/** As members of a class. They know only ASCII. */
const CLASSES: Readonly<Record<string, string>> = {
  ...{
    d: "0-9",
    s: "\\t\\n\\f\\r ",
    w: "0-9A-Za-z_",
    alnum: "0-9A-Za-z",
    alpha: "A-Za-z",
    ascii: "\\0-\\x7f",
    blank: "\\t ",
  },
  ...{
    cntrl: "\\0-\\x1f\\x7f",
    digit: "0-9",
    graph: "!-~",
    lower: "a-z",
    print: " -~",
    space: "\\t-\\r ",
    upper: "A-Z",
  },
  ...{ punct: "!-\\/:-@\\[-`\\{-~", word: "0-9A-Za-z_", xdigit: "0-9A-Fa-f" },
};
const CONTROLS: Readonly<Record<string, number>> = { a: 7, t: 9, n: 10, v: 11, f: 12, r: 13 };
const ASSERTIONS: Readonly<Record<string, string>> = {
  "\\A": "^",
  "\\z": "$",
  "\\b": "\\b",
  "\\B": "\\B",
  "^": "^",
  $: "$",
};
const LINE_ASSERTIONS: Readonly<Record<string, string>> = { "^": "(?<![^\\n])", $: "(?![^\\n])" };

const literal = (code: number): string => `\\u{${code.toString(16)}}`;

export const parsePattern = (pattern: string): Expression => new Parser(pattern).whole();

class Parser {
  private readonly pattern: string;
  private position = 0;
  /** Among `i`, `m` and `s`. */
  private flags = "";

  constructor(pattern: string) {
    this.pattern = pattern;
  }

  whole(): Expression {
    const expression = this.alternatives(0);
    return this.position === this.pattern.length ? expression : this.fail("a parenthesis closes nothing");
  }

  private alternatives(depth: number): Expression {
    if (depth > MAX_NESTING) this.fail("it nests too deeply");
    const choices: Expression[][] = [[]];
    while (this.position < this.pattern.length && this.pattern[this.position] !== ")") {
      const parts = choices[choices.length - 1];
      const counts = this.counts();
      if (counts)
        parts.push({ kind: "repeats", part: parts.pop() ?? this.fail("there is nothing to repeat"), ...counts });
      else if (this.take(/\|/y)) choices.push([]);
      else for (const part of this.atoms(depth)) parts.push(part);
    }
    return { kind: "any", parts: choices.map((parts) => ({ kind: "all", parts })) };
  }

  /** A lazy repetition matches the same strings as a greedy one. */
  private counts(): { least: number; most: number } | undefined {
    const [sign, from, comma, to] = this.take(/(?:([*+?])|\{(\d+)(,)?(\d*)\})\??/y)?.slice(1) ?? [];
    if (!sign && !from) return undefined;
    if (this.take(/[*+?]/y)) this.fail("a repetition is repeated");
    if (sign) return { least: Number(sign === "+"), most: sign === "?" ? 1 : Infinity };
    const [least, most] = [Number(from), to ? Number(to) : comma ? Infinity : Number(from)];
    return least <= most && Math.max(least, Number(to)) <= MAX_REPEATS
      ? { least, most }
      : this.fail("a count is out of range");
  }

  private atoms(depth: number): Expression[] {
    const group = this.take(/\((?:\?P?<\w+>|\?([imsU]*)(?:-([imsU]+))?([:)])|(?!\?))/y);
    if (group) {
      const [outer, [, set = "", cleared = "", end]] = [this.flags, group];
      this.flags = [...(outer + set)].filter((flag) => !cleared.includes(flag)).join("");
      if (end === ")") return [];
      const inner = this.alternatives(depth + 1);
      this.flags = outer;
      return this.take(/\)/y) ? [inner] : this.fail("a parenthesis is not closed");
    }
    if (this.take(/\(/y)) this.fail("RE2 has no such group");
    const [assertion] = this.take(/[$^]|\\[AzbB]/y) ?? [];
    if (assertion) {
      const source = (this.flags.includes("m") && LINE_ASSERTIONS[assertion]) || ASSERTIONS[assertion];
      return [{ kind: "asserts", test: new RegExp(source, "y") }];
    }
    const quoted = this.take(/\\Q(.*?)(?:\\E|$)/sy);
    if (quoted) return [...quoted[1]].map((character) => this.one(literal(character.codePointAt(0) as number)));
    if (this.take(/\./y)) return [this.one(this.flags.includes("s") ? "[^]" : "[^\\n]")];
    return [this.one(this.take(/\[/y) ? this.bracketed() : (this.namedClass() ?? this.character()))];
  }

  private bracketed(): string {
    const isNegated = this.take(/\^/y);
    const members: string[] = [];
    do {
      const [, not, name] = this.take(/\[:(\^?)([a-z]{2,}):\]/y) ?? [];
      const named = name
        ? `[${not}${Object.hasOwn(CLASSES, name) ? CLASSES[name] : this.fail(`there is no class ${name}`)}]`
        : this.namedClass();
      members.push(named ?? `[${this.character()}${this.take(/-(?!\])/y) ? `-${this.character()}` : ""}]`);
    } while (!this.take(/\]/y));
    return isNegated ? `(?!${members.join("|")})[^]` : members.join("|");
  }

  private namedClass(): string | undefined {
    const [, letter] = this.take(/\\([dswDSW])/y) ?? [];
    if (letter) return `[${letter in CLASSES ? "" : "^"}${CLASSES[letter.toLowerCase()]}]`;
    const [, p, not, long, short] = this.take(/\\([pP])(?:\{(\^?)(\w+)\}|(\w))/y) ?? [];
    const name = long ?? short;
    return (
      p &&
      `\\${(p === "P") === (not === "^") ? "p" : "P"}{${name.length <= 2 || name === "Any" ? "" : "Script="}${name}}`
    );
  }

  private character(): string {
    const [, long, short, octal, control, escaped, plain] =
      this.take(
        /\\(?:x\{([\da-fA-F]+)\}|x([\da-fA-F]{2})|(0[0-7]{0,2}|[1-7][0-7]{1,2})|([afnrtv])|([^\w]|_))|([^\\])/uy,
      ) ?? this.fail(this.position < this.pattern.length ? "RE2 has no such escape" : "a bracket is not closed");
    if (long ?? short ?? octal) return literal(octal ? Number.parseInt(octal, 8) : Number.parseInt(long ?? short, 16));
    return literal(control ? CONTROLS[control] : ((escaped ?? plain).codePointAt(0) as number));
  }

  private one(source: string): Expression {
    try {
      return { kind: "takes", test: new RegExp(source, this.flags.includes("i") ? "iuy" : "uy") };
    } catch {
      return this.fail("it names a range, a character or a class that does not exist");
    }
  }

  private take(token: RegExp): RegExpExecArray | undefined {
    token.lastIndex = this.position;
    const match = token.exec(this.pattern) ?? undefined;
    if (match) this.position = token.lastIndex;
    return match;
  }

  private fail(problem: string): never {
    throw new TensorkilnError("model", `the pattern ${JSON.stringify(this.pattern)} is invalid: ${problem}`);
  }
}
