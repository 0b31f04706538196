/** The operators that look inside strings. */

import { countOf, elementsOf, fromElements, type Scalar, type TensorData } from "../../graph/data.ts";
import { type DType, isFloat } from "../../graph/dtype.ts";
import { mapInStages, mapPausing, type Stages } from "../../stages.ts";
import type { HostNode, HostOperatorTable } from "./host-operator.ts";
import type { Pattern } from "./pattern.ts";

/** Rows of strings, padded to the longest, along a new last axis. */
function padded(n: HostNode, rows: readonly (readonly string[])[], padding: string): TensorData {
  const width = rows.reduce((most, { length }) => Math.max(most, length), 0);
  n.run.afford(16 * rows.length * width);
  const strings = rows.flatMap((row) => row.concat(Array(width - row.length).fill(padding)));
  return n.run.strings.encode([...n.input(0).shape, width], strings);
}

/** Each character becomes one other, whatever is around it, as in C. */
function recased(text: string, change: "toLowerCase" | "toUpperCase"): string {
  if (!/[^ -~]/.test(text)) return text[change]();
  return text.replace(/./gsu, (character) => {
    const [first, ...more] = character[change]();
    return more.length === 0 || change === "toLowerCase" ? first : character;
  });
}

function* normalize(n: HostNode): Stages<TensorData[]> {
  const { shape } = n.input(0);
  if (shape.length !== 1 && (shape.length !== 2 || shape[0] !== 1))
    n.fail(`its input must have the shape [n] or [1, n], not [${shape.join(", ")}]`, "shape");
  const action = n.choice("case_change_action", "NONE", "LOWER", "UPPER");
  const compared = (text: string): string => (n.flag("is_case_sensitive") ? text : recased(text, "toLowerCase"));
  const stopwords = new Set(n.strings("stopwords")?.map(compared));
  const kept = yield* mapPausing(n.texts(0), (text) => {
    if (stopwords.size > 0 && stopwords.has(compared(text))) return [];
    return action === "NONE" ? text : recased(text, action === "LOWER" ? "toLowerCase" : "toUpperCase");
  });
  // With nothing left, the specification asks for one empty string.
  return [n.run.strings.encode(shape.with(-1, Math.max(kept.flat().length, 1)), kept.flat())];
}

function* split(n: HostNode): Stages<TensorData[]> {
  const [delimiter, most] = [n.string("delimiter", ""), n.int("maxsplit", -1)];
  const rows = yield* mapPausing(n.texts(0), (text) => {
    // With no delimiter, a run of spaces is one, and those at the ends count for nothing.
    const parts = delimiter ? text.split(delimiter) : (text.match(/[^ ]+ */g) ?? []);
    const rest = most < 0 ? [] : parts.splice(most);
    if (rest.length > 0) parts.push(rest.join(delimiter));
    return text === "" ? [] : delimiter ? parts : parts.map((part) => part.slice(0, part.search(/(?<! ) *$/)));
  });
  return [
    padded(n, rows, ""),
    fromElements(
      "int64",
      n.input(0).shape,
      rows.map(({ length }) => length),
    ),
  ];
}

function* concatenate(n: HostNode): Stages<TensorData[]> {
  const [firsts, seconds] = [n.texts(0), n.texts(1)];
  const pairs = yield* mapPausing(firsts, (first, i) => {
    n.run.afford(firsts.length * 2 * (first.length + seconds[i].length));
    return first + seconds[i];
  });
  return [n.run.strings.encode(n.input(0).shape, pairs)];
}

const [START_MARK, END_MARK] = ["\x02", "\x03"];

function* tokenize(n: HostNode): Stages<TensorData[]> {
  const { shape } = n.input(0);
  if (shape.length !== 1 && shape.length !== 2) n.fail("its input must have 1 or 2 axes", "shape");
  if (countOf(shape) === 0) return [n.run.strings.encode(shape.with(-1, 0), [])];
  const [least, separators] = [n.positive("mincharnum"), n.strings("separators")];
  const isLongEnough = (token: string): boolean => token.length >= 2 * least || [...token].length >= least;
  function* between(separator: Pattern, text: string): Stages<string[]> {
    const found = yield* separator.findAll(text, () => true);
    const ends = [...found.map(([start]) => start), text.length];
    return ends.map((end, i) => text.slice(found[i - 1]?.[1], end)).filter(isLongEnough);
  }
  function* tokensOf(text: string): Stages<string[]> {
    if (separators === undefined) {
      const found = yield* n
        .pattern(n.string("tokenexp"))
        .findAll(text, (start, end) => isLongEnough(text.slice(start, end)));
      return found.map(([start, end]) => text.slice(start, end));
    }
    if (separators.length === 1 && separators[0] === "") return [...text];
    let tokens = [text];
    for (const separator of separators.map((source) => n.pattern(source)))
      tokens = (yield* mapInStages(tokens, (token) => between(separator, token))).flat();
    return tokens;
  }
  const rows = yield* mapInStages(n.texts(0), tokensOf);
  const isMarked = n.flag("mark") && rows.some(({ length }) => length > 0);
  return [padded(n, isMarked ? rows.map((row) => [START_MARK, ...row, END_MARK]) : rows, n.string("pad_value", ""))];
}

/** The number that a string starts with, as C reads it. */
export function numberIn(n: HostNode, text: string, dtype: DType): Scalar {
  const [, sign, digits] = (isFloat(dtype) ? /^\s*([-+]?)(inf|nan|\.?\d.*)/is : /^\s*([-+]?)(\d+)/).exec(text) ?? [];
  if (digits === undefined) n.fail(`${JSON.stringify(text.slice(0, 40))} is no number`, "argument");
  if (!isFloat(dtype))
    return dtype.endsWith("64") ? BigInt(sign + digits) : Number(BigInt.asIntN(33, BigInt(sign + digits)));
  return Number.parseFloat(sign + digits.replace(/^inf$/i, "Infinity"));
}

/** As C's `%.8g` writes it. */
function spelt(x: number): string {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "INF" : "-INF";
  const [digits, exponent] = x.toExponential(7).split("e").map(Number);
  if (exponent >= -4 && exponent < 8) return Object.is(x, -0) ? "-0" : String(Number(x.toPrecision(8)));
  return `${digits}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}

/** By their UTF-8 bytes, which is by code point. */
function inOrder(a: string, b: string): number {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}

export const TEXT: HostOperatorTable = {
  *RegexFullMatch(n) {
    const pattern = n.pattern(n.string("pattern", ""));
    const verdicts = yield* mapInStages(n.texts(0), (text) => pattern.matches(text));
    return [fromElements("bool", n.input(0).shape, verdicts.map(Number))];
  },
  StringConcat: concatenate,
  StringNormalizer: normalize,
  StringSplit: split,
};

export const MICROSOFT_TEXT: HostOperatorTable = { Tokenizer: tokenize };

/** What `strings.ts` makes of operators that take strings and numbers alike. */
export const CONVERSIONS: HostOperatorTable = {
  *Parse(n) {
    const dtype = n.dtype("to");
    return [fromElements(dtype, n.input(0).shape, yield* mapPausing(n.texts(0), (text) => numberIn(n, text, dtype)))];
  },
  *Print(n) {
    const x = n.input(0);
    const texts = yield* mapPausing([...elementsOf(x)], (element) =>
      isFloat(x.dtype) ? spelt(Number(element)) : String(element),
    );
    return [n.run.strings.encode(x.shape, texts)];
  },
  /** Each string's place in the sorted list of those that differ, and that list. */
  Rank: (n) => {
    const sorted = [...new Set(n.texts(0))].sort(inOrder);
    const places = new Map(sorted.map((text, place) => [text, place]));
    const ranks = n.texts(0).map((text) => places.get(text) as number);
    return [fromElements("int64", n.input(0).shape, ranks), n.run.strings.encode([sorted.length], sorted)];
  },
};
