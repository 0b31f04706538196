/** A key-value cache grows in place on a CPU, and nobody can tell. */

import { describe, expect, test, vi } from "vitest";
import * as tk from "../../../src/index.ts";
import { InferenceSession, Tensor } from "../../../src/ort/index.ts";
import { handleIn } from "../../../src/ort/lazy-tensor.ts";
import { Mirrors } from "../../../src/runtime/cpu/mirrors.ts";
import { noise } from "../../onnx/run.ts";
import { int64s, node, writeModel } from "../../onnx/write.ts";
import { HOSTED_DEVICES } from "../targets.ts";

const [HEADS, HEAD] = [2, 8];
const WIDTH = HEADS * HEAD;
const CACHE = ["float32", ["batch", HEADS, "past", HEAD]];

/** Each gives `mixed` and the two caches of layer `i` from its `h`. */
const ATTENTION = {
  "spelled out": (i) => [
    node("Reshape", [`h${i}`, "split"], `s${i}`),
    node("Transpose", [`s${i}`], `q${i}`, { perm: [0n, 2n, 1n, 3n] }),
    node("Tanh", [`q${i}`], `v${i}`),
    node("Concat", [`past.key${i}`, `q${i}`], `key${i}`, { axis: 2n }),
    node("Concat", [`past.value${i}`, `v${i}`], `value${i}`, { axis: 2n }),
    node("Transpose", [`key${i}`], `kt${i}`, { perm: [0n, 1n, 3n, 2n] }),
    node("MatMul", [`q${i}`, `kt${i}`], `scores${i}`),
    node("Softmax", [`scores${i}`], `shares${i}`),
    node("MatMul", [`shares${i}`, `value${i}`], `heads${i}`),
    node("Transpose", [`heads${i}`], `merging${i}`, { perm: [0n, 2n, 1n, 3n] }),
    node("Reshape", [`merging${i}`, "merged"], `mixed${i}`),
  ],
  fused: (i) => [
    node("Tanh", [`h${i}`], `v${i}`),
    node(
      "com.microsoft.GroupQueryAttention",
      [`h${i}`, `h${i}`, `v${i}`, `past.key${i}`, `past.value${i}`, "last", "total"],
      [`mixed${i}`, `key${i}`, `value${i}`],
      { num_heads: BigInt(HEADS), kv_num_heads: BigInt(HEADS) },
    ),
  ],
};

function decoder(form, layers) {
  const numbers = [...Array(layers).keys()];
  const caches = numbers.flatMap((i) => [`key${i}`, `value${i}`]);
  return writeModel({
    inputs: {
      x0: ["float32", ["batch", "tokens", WIDTH]],
      mask: ["int64", ["batch", "all"]],
      ...Object.fromEntries(caches.map((name) => [`past.${name}`, CACHE])),
    },
    outputs: [`x${layers}`, ...caches],
    constants: {
      one: int64s(1),
      split: int64s(0, 0, HEADS, HEAD),
      merged: int64s(0, 0, WIDTH),
      ...Object.fromEntries(numbers.map((i) => [`w${i}`, noise([WIDTH, WIDTH], i)])),
    },
    nodes: [
      node("ReduceSum", ["mask", "one"], "lengths"),
      node("Sub", ["lengths", "one"], "wide.last"),
      node("Cast", ["wide.last"], "last", { to: 6n }),
      node("Shape", ["mask"], "wide.total", { start: 1n }),
      node("Cast", ["wide.total"], "total", { to: 6n }),
      ...numbers.flatMap((i) => [
        node("MatMul", [`x${i}`, `w${i}`], `product${i}`),
        node("Sin", [`product${i}`], `h${i}`),
        ...ATTENTION[form](i),
        node("Add", [`mixed${i}`, `x${i}`], `x${i + 1}`),
      ]),
    ],
  });
}

const BATCH = 2;

/** `step` continues from some outputs, or from nothing. The second sequence has `padding` fewer positions. */
async function open(model, device) {
  const session = await InferenceSession.create(model, { executionProviders: [device] });
  const step = (before, tokens, seed, padding = 0) => {
    const all = (before?.key0.dims[2] ?? 0) + tokens;
    const mask = BigInt64Array.from({ length: BATCH * all }, (_, i) => BigInt(i < BATCH * all - padding));
    const x = Float32Array.from({ length: BATCH * tokens * WIDTH }, (_, i) => Math.sin(i + 100 * seed));
    const empty = new Tensor("float32", [], [BATCH, HEADS, 0, HEAD]);
    return session.run({
      ...Object.fromEntries(session.outputNames.slice(1).map((name) => [`past.${name}`, before?.[name] ?? empty])),
      x0: new Tensor("float32", x, [BATCH, tokens, WIDTH]),
      mask: new Tensor("int64", mask, [BATCH, all]),
    });
  };
  return step;
}

const storeOf = (outputs) => handleIn(outputs.key0)?.remote.store;

/** Runs a story on a device and on the interpreter. Its outputs are read only at the end, when all might have changed. */
async function expectSameStory(model, device, story) {
  const [actual, expected] = [await story(await open(model, device)), await story(await open(model, "reference"))];
  for (const [i, outputs] of actual.entries()) {
    for (const [name, { dims, size, data }] of Object.entries(outputs)) {
      expect([dims, size]).toEqual([expected[i][name].dims, data.length]);
      const error = expected[i][name].data.reduce((worst, x, at) => Math.max(worst, Math.abs(x - data[at])), 0);
      expect(error, `${name} of step ${i}`).toBeLessThan(1e-3);
    }
  }
}

const FORMS = HOSTED_DEVICES.flatMap((device) =>
  Object.keys(ATTENTION).flatMap((form) => [1, 3].map((layers) => [device, form, layers])),
);

describe.each(FORMS)("on %s, %s, %i layers", (device, form, layers) => {
  const model = decoder(form, layers);

  test("a cache stays where it is until its room is used up", async () => {
    const step = await open(model, device);
    let outputs = await step(undefined, 124, 0);
    const stores = [];
    for (let token = 125; token <= 131; token++) {
      outputs = await step(outputs, 1, token);
      stores.push(storeOf(outputs));
    }
    expect(stores.map((store) => stores.indexOf(store))).toEqual([0, 0, 0, 0, 4, 4, 4]);
    expect(stores.map(({ capacity }) => capacity)).toEqual([128, 128, 128, 128, 256, 256, 256]);
  });

  test("older caches are unchanged by what follows, by forks, and by runs at the same time", () =>
    expectSameStory(model, device, async (step) => {
      const told = [await step(undefined, 5, 0)];
      for (const tokens of [1, 3, 1]) told.push(await step(told.at(-1), tokens, told.length));
      told.push(await step(told[1], 1, 10));
      told.push(...(await Promise.all([11, 12].map((seed) => step(told[3], 1, seed)))));
      told.push(await step(told.at(-1), 125, 13));
      return told;
    }));

  test("padding, and a cache that its user has changed, are obeyed", () =>
    expectSameStory(model, device, async (step) => {
      const told = [await step(undefined, 70, 0)];
      for (const padding of [0, 0, 3, 0]) told.push(await step(told.at(-1), 1, told.length, padding));
      told.at(-1).key0.data.fill(0.5);
      told.push(await step(told.at(-1), 1, 9));
      // One tensor for two inputs can continue in place only once.
      told.push(await step({ ...told.at(-1), value0: told.at(-1).key0 }, 1, 10));
      return told;
    }));

  test("a program's results are tensors like any other", async () => {
    const story = async (device) => {
      const program = await tk.load(model, { device });
      const names = program.outputs.slice(1).map(({ name }) => name);
      const step = (before, all) =>
        program.runSync({
          ...Object.fromEntries(names.map((name) => [`past.${name}`, before(name)])),
          x0: tk.full([1, 1, WIDTH], all / 10),
          mask: tk.ones([1, all], { dtype: "int64" }),
        });
      const first = step(() => tk.ones([1, HEADS, 4, HEAD]), 5);
      const second = step((name) => first[name], 6);
      const third = step((name) => second[name].mul(2), 7);
      return [first.key0.sum().item(), (await second.key0.to("reference")).sum().item(), ...(await third.key0.data())];
    };
    expect(await story(device)).toEqual((await story("reference")).map((x) => expect.closeTo(x, 3)));
  });
});

test("wasm copies a cache into its memory only when the cache has moved", async () => {
  const step = await open(decoder("spelled out", 1), "wasm");
  let outputs = await step(await step(undefined, 125, 0), 1, 1);
  const take = vi.spyOn(Mirrors.prototype, "take");
  for (let token = 127; token <= 130; token++) outputs = await step(outputs, 1, token);
  const keysFound = take.mock.results.filter((_, i) => i % 2 === 0).map(({ value }) => value !== undefined);
  take.mockRestore();
  expect(keysFound).toEqual([true, true, false, true]);
});
