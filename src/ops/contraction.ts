/** Matrix products and einsum. Labels say how axes pair, so no operand is transposed or broadcast. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { equal } from "../graph/condition.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import { broadcastSize } from "./broadcast.ts";
import { requireDomain, requireRank } from "./checks.ts";
import { diagonal } from "./layout.ts";

/** A value with a distinct name for each axis. */
interface Labelled {
  readonly value: Value;
  readonly labels: readonly string[];
}

/** Names for axes that broadcast, counted from the right. No letter of an equation can be one. */
const batchLabels = (count: number): string[] => Array.from({ length: count }, (_, i) => String(count - i));

export interface MatmulOptions {
  /** Reads the last two axes of that operand in the other order. */
  readonly transposeA?: boolean;
  readonly transposeB?: boolean;
  readonly operation?: string;
}

/** NumPy's `matmul`: leading axes broadcast, and a vector is a row on the left and a column on the right. */
export function matmul(g: Builder, a: Value, b: Value, options: MatmulOptions = {}): Value {
  const { operation = "matmul" } = options;
  const label = (value: Value, matrix: string[], transposed: boolean | undefined): Labelled => {
    requireRank(operation, "an operand", value, 1, Infinity);
    requireDomain(operation, value, "number");
    const rank = value.shape.length;
    return {
      value,
      labels: rank === 1 ? ["k"] : [...batchLabels(rank - 2), ...(transposed ? matrix.reverse() : matrix)],
    };
  };
  const [left, right] = [label(a, ["m", "k"], options.transposeA), label(b, ["k", "n"], options.transposeB)];
  const message = (): string => `${operation}: cannot multiply ${formatType(a)} by ${formatType(b)}`;
  g.require(equal(sizeOf(left, "k"), sizeOf(right, "k")), message);
  const batch = batchLabels(Math.max(a.shape.length, b.shape.length, 2) - 2);
  const kept = ["m", "n"].filter((name) => left.labels.includes(name) || right.labels.includes(name));
  return contractPair(g, left, right, [...batch, ...kept], message).value;
}

/** NumPy's `einsum`. The operands are contracted from left to right. */
export function einsum(g: Builder, equation: string, operands: readonly Value[]): Value {
  const describe = (): string => `einsum "${equation}" of ${operands.map(formatType).join(", ")}`;
  const { terms, result } = parseEquation(equation, operands, describe);
  const [first, ...rest] = operands.map((value, i) => takeDiagonals(g, value, terms[i]));
  const product = rest.reduce((left, right, i) => {
    const later = new Set([...result, ...rest.slice(i + 1).flatMap(({ labels }) => labels)]);
    const kept = [...later].filter((name) => left.labels.includes(name) || right.labels.includes(name));
    return contractPair(g, left, right, kept, () => `${describe()}: axes of one letter differ in size`);
  }, first);
  const { value, labels } = sumExcept(g, product, result);
  return g.transpose(
    value,
    result.map((name) => labels.indexOf(name)),
  );
}

function parseEquation(
  equation: string,
  operands: readonly Value[],
  describe: () => string,
): { terms: string[][]; result: string[] } {
  const fail = (code: "argument" | "shape", problem: string): never => {
    throw new TensorkilnError(code, `${describe()}: ${problem}`);
  };
  const expand = (term: string, batch: (letters: number) => number): string[] => {
    const [, head, dots, tail = ""] =
      /^([a-z]*)(?:(\.\.\.)([a-z]*))?$/i.exec(term) ??
      fail("argument", `a term must be letters with at most one "...", not "${term}"`);
    return [...head, ...batchLabels(dots ? Math.max(batch(head.length + tail.length), 0) : 0), ...tail];
  };
  const [inputs, output, ...extra] = equation.replace(/\s/g, "").split("->");
  const written = inputs.split(",");
  if (extra.length > 0 || written.length !== operands.length)
    fail("argument", "there must be one term for each operand");
  const terms = written.map((term, i) => {
    const labels = expand(term, (letters) => operands[i].shape.length - letters);
    return labels.length === operands[i].shape.length
      ? labels
      : fail("shape", `"${term}" names ${labels.length} axes, and its operand has ${operands[i].shape.length}`);
  });
  const all = terms.flat();
  const batchRank = new Set(all.filter((name) => /\d/.test(name))).size;
  const lone = all.filter((name) => /\D/.test(name) && all.indexOf(name) === all.lastIndexOf(name)).sort();
  const result = expand(output ?? `...${lone.join("")}`, () => batchRank);
  if (result.some((name, i) => !all.includes(name) || result.indexOf(name) !== i)) {
    fail("argument", "each letter of the result must be there once, and in an operand");
  }
  return { terms, result };
}

const sizeOf = ({ value, labels }: Labelled, name: string): Size => value.shape[labels.indexOf(name)];

function takeDiagonals(g: Builder, value: Value, labels: readonly string[]): Labelled {
  const second = labels.findIndex((name, i) => labels.indexOf(name) !== i);
  if (second < 0) return { value, labels };
  const first = labels.indexOf(labels[second]);
  const remaining = [...labels.filter((_, i) => i !== first && i !== second), labels[first]];
  return takeDiagonals(g, diagonal(g, value, first, second, "einsum"), remaining);
}

function sumExcept(g: Builder, { value, labels }: Labelled, kept: readonly string[]): Labelled {
  const summed = [...labels.keys()].filter((axis) => !kept.includes(labels[axis]));
  return { value: g.reduce("add", value, summed), labels: labels.filter((name) => kept.includes(name)) };
}

function contractPair(
  g: Builder,
  a: Labelled,
  b: Labelled,
  result: readonly string[],
  message: () => string,
): Labelled {
  const shared = a.labels.filter((name) => b.labels.includes(name));
  const sizes = new Map(shared.map((name) => [name, broadcastSize(g, sizeOf(a, name), sizeOf(b, name), message)]));
  // An operand does not vary along an axis that it would be repeated on, so it loses that axis and its label.
  const [narrowA, narrowB] = [a, b].map((operand): Labelled => {
    const own = (name: string): Size => sizeOf(operand, name);
    const target = (name: string): Size => sizes.get(name) ?? own(name);
    const labels = operand.labels.filter((name) =>
      own(name) === 1 ? target(name) === 1 : g.facts.decide(equal(own(name), target(name))) !== false,
    );
    const spelling = operand.labels.map((name) => (labels.includes(name) ? target(name) : 1));
    return { value: g.reshape(g.conform(operand.value, spelling, message), labels.map(target)), labels };
  });
  const left = sumExcept(g, narrowA, [...result, ...narrowB.labels]);
  const right = sumExcept(g, narrowB, [...result, ...narrowA.labels]);
  const order = [...new Set([...result, ...left.labels])];
  const numbered = ({ labels }: Labelled): number[] => labels.map((name) => order.indexOf(name));
  return { value: g.contract(left.value, numbered(left), right.value, numbered(right), result.length), labels: result };
}
