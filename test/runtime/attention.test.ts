import { describe, expect, test } from "vitest";
import { elementsOf, type TensorData } from "../../src/graph/data.ts";
import { matmul } from "../../src/ops/contraction.ts";
import { softmax } from "../../src/ops/normalization.ts";
import { isGpu } from "../devices.ts";
import type { Expand } from "../schedule/plans.ts";
import { FORMS, inputsOf, type Sizes } from "./attention-forms.ts";
import { within } from "./compare.ts";
import { INSTRUCTION_SETS } from "./targets.ts";
import { compile, expectAgreement } from "./trial.ts";

const LOWEST = -3.4028234663852886e38;

/** Only the numbers of queries and keys stay symbols, as in a model, unless `sizes` has those too. */
const withSizes =
  (form: Expand, sizes: Partial<Sizes>): Expand =>
  (g, inputs) => {
    const [[, ownQueries, ownHead], , [, ownKeys, ownColumns]] = inputs.map(({ shape }) => shape);
    const { queries = ownQueries, keys = ownKeys, head = ownHead, columns = ownColumns } = sizes;
    const shapes = [
      [4, queries, head],
      [2, keys, head],
      [2, keys, columns],
      [queries, keys],
    ];
    return form(
      g,
      inputs.map((x, i) => g.conform(x, shapes[i], String)),
    );
  };

function withElement(inputs: TensorData[], input: number, position: number, value: number): TensorData[] {
  const changed = { ...inputs[input], bytes: inputs[input].bytes.slice() };
  const elements = elementsOf(changed);
  elements[position < 0 ? elements.length + position : position] = value;
  return inputs.with(input, changed);
}

describe.each(Object.keys(FORMS))("attention %s", (name) => {
  const sizes = { head: 5, columns: 3 };
  const form = withSizes(FORMS[name], sizes);
  /** Causal, with left padding that leaves the first queries blind. */
  const padded = (low: number) => (query: number, key: number) => (key > query || key < 2 ? low : (key % 3) / 4);

  test("agrees with the reference at ragged sizes, and on what is not finite, even where a mask hides it", () => {
    const masked = inputsOf({ ...sizes, queries: 9, keys: 107 }, padded(-Infinity));
    const calls = [
      inputsOf({ ...sizes, queries: 2, keys: 3 }),
      inputsOf({ ...sizes, queries: 70, keys: 29 }, padded(LOWEST)),
      inputsOf({ ...sizes, queries: 3, keys: 200 }, (query, key) => (key % 100 > 50 + query ? -Infinity : key / 16)),
      masked,
      ...[0, 1, 2, 3].map((input) => withElement(masked, input, -1, Number.NaN)),
      ...[1, 2, 3].map((input) => withElement(masked, input, -1, Infinity)),
      withElement(masked, 2, 7, -Infinity),
    ];
    expectAgreement(name, form, calls, within(1e-5));
  });

  test("agrees for one query, whose keys are cut into chunks", () => {
    const sizes = { head: 16, columns: 16 };
    const one = (keys: number, low: number) =>
      inputsOf({ ...sizes, queries: 1, keys }, (_, key) => (key < 260 ? low : 1));
    const masked = one(275, -Infinity);
    const calls = [
      one(2, 0),
      one(259, -Infinity),
      one(259, LOWEST),
      masked,
      ...[1, 2, 3].flatMap((input) => [Number.NaN, Infinity].map((value) => withElement(masked, input, 1, value))),
    ];
    expectAgreement(name, withSizes(FORMS[name], sizes), calls, within(1e-5));
  });
});

test.each<[string, Sizes]>([
  ["of a known size", { queries: 19, keys: 101, head: 16, columns: 12 }],
  ["wider than scratch memory holds", { queries: 4, keys: 9, head: 520, columns: 515 }],
  ["of more keys than one segment", { queries: 4, keys: 3200, head: 2, columns: 2 }],
  ["of one query, with a whole number of vectors", { queries: 1, keys: 300, head: 32, columns: 80 }],
])("attention %s agrees with the reference, whether its sizes are numbers or symbols", (name, sizes) => {
  const inputs = inputsOf(sizes, (query, key) => (key > sizes.keys - 3 * query ? -Infinity : key / 500));
  for (const known of [sizes, {}])
    expectAgreement(name, withSizes(FORMS["with a bias"], known), [inputs], within(2e-5));
});

test("attention over no keys, as data may decide, gives zeros", () => {
  const expand: Expand = (g, inputs) =>
    withSizes(
      (_, [q, k, v, bias]) => {
        const count = g.extent(g.cast(g.reshape(g.slice(bias, [0, 0], [1, 1]), []), "int32"));
        const [keys, values] = [k, v].map((x) => g.broadcast(g.slice(x, [0, 0, 0], [1, 1, 4]), [1, count, 4]));
        return [matmul(g, softmax(g, matmul(g, q, keys, { transposeB: true }), -1), values)];
      },
      { head: 4, columns: 4 },
    )(g, inputs);
  const calls = [0, 3].map((count) => inputsOf({ queries: 20, keys: 2, head: 4, columns: 4 }, () => count));
  expectAgreement("no keys", expand, calls, within(1e-5));
});

test.each(INSTRUCTION_SETS.filter((name) => !isGpu(name)))(
  "on %s, the number of threads changes no bit of attention",
  (target) => {
    const compiled = compile(target, withSizes(FORMS["with a bias"], { head: 16, columns: 16 }));
    for (const [queries, keys] of [
      [300, 300],
      [1, 5000],
    ]) {
      const inputs = inputsOf({ queries, keys, head: 16, columns: 16 });
      const [alone, shared] = [1, 2].map((threads) => compiled.runSync(inputs, { threads })[0].bytes);
      expect(Buffer.compare(alone, shared)).toBe(0);
    }
    compiled.dispose();
  },
);
