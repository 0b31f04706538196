import { expect, test } from "vitest";
import { printGraph } from "../../../src/graph/print.ts";
import { DEVICES, GPU } from "../../devices.ts";
import { Random } from "../../random.ts";
import { expectClose, type Feeds, load, noise } from "../run.ts";
import { int64s, type ModelSpec, node, tensor } from "../write.ts";
import { compile, Stack, scalar, WIDTH } from "./stacks.ts";

const COMPILING = DEVICES.filter((device) => device !== "reference");

function runOn(device: string, model: ModelSpec, feeds: Feeds) {
  const loaded = load(model, device);
  try {
    return loaded.run(feeds);
  } finally {
    loaded.compiled.dispose();
  }
}

/** The reference device is given no calls, so it is an oracle. */
function expectRight(model: ModelSpec, feeds: Feeds, devices = COMPILING, label = ""): void {
  const expected = runOn("reference", model, feeds);
  for (const device of devices) expectClose(runOn(device, model, feeds), expected, `${device} ${label}`);
}

/** A stack of x + f(x), where f ends in a product. */
function residual(times: number, f: (s: Stack, x: string, index: number) => string) {
  const s = new Stack();
  const y = s.repeat(s.input(noise([5, WIDTH])), times, (x, index) => s.op("Add", [x, s.dense(f(s, x, index))]));
  return { s, model: s.model(y) };
}

function expectCalls(times: number, f: Parameters<typeof residual>[1], calls: number[]): void {
  const { s, model } = residual(times, f);
  expect(compile(model, s.feeds).calls).toEqual(calls);
  expectRight(model, s.feeds);
}

function transformer(times: number) {
  const s = new Stack();
  const mask = s.op("Log", [s.op("Abs", [s.input(noise([5, 7]))])]);
  const y = s.repeat(s.op("Tanh", [s.input(noise([5, WIDTH]))]), times, (x) => {
    const attended = s.op("Add", [x, s.attention(s.norm(x), mask)]);
    return s.op("Add", [attended, s.dense(s.op("Relu", [s.dense(s.norm(attended), WIDTH, 12)]), 12)]);
  });
  return { s, model: s.model(s.norm(y)) };
}

test("a transformer has a region for its attention and one for its feed-forward network, and keeps its kernels", () => {
  const { s, model } = transformer(4);
  const [shared, plain] = [true, false].map((shares) => compile(model, s.feeds, shares));
  expect([shared.calls, plain.calls]).toEqual([[4, 4], []]);
  expect(shared.launches.map(({ key }) => key)).toEqual(plain.launches.map(({ key }) => key));
  expectRight(model, s.feeds);
});

test("a further layer adds its calls and its weights to the graph, and nothing else", () => {
  const [few, many] = [2, 6].map((times) => {
    const { s, model } = transformer(times);
    return compile(model, s.feeds).graph.nodes.length;
  });
  expect(many - few).toBe(2 * 4);
});

test("layers are found in any order of the nodes", () => {
  const { s, model } = transformer(3);
  const shuffled = { ...model, nodes: new Random(1).shuffled(model.nodes) };
  expect(compile(shuffled, s.feeds).calls).toEqual([3, 3]);
  expectRight(shuffled, s.feeds);
});

test("the graph does not depend on the sizes of the first call", () => {
  const { s, model } = residual(3, (stack, x) => stack.norm(x));
  const [name] = Object.keys(s.feeds);
  const [short, long] = [3, 90].map((rows) => printGraph(compile(model, { [name]: noise([rows, WIDTH]) }).graph));
  expect(short).toBe(long);
  expect(short).toContain("weight 0 of the call");
});

test("what every layer computes from the same values is computed once", () => {
  let angles = "";
  const { s, model } = residual(4, (stack, x) => {
    angles ||= stack.input(noise([5, WIDTH], 1));
    return stack.op("Mul", [x, stack.op("Sin", [angles])]);
  });
  const { calls, launches } = compile(model, s.feeds);
  expect(calls).toEqual([4]);
  expect(launches.filter(({ key }) => key.includes("sin"))).toHaveLength(1);
  expectRight(model, s.feeds);
});

/** A product of bytes, with a scale of its own and weights up to `range`. */
function quantized(s: Stack, x: string, scale: number, range: number): string {
  const [bytes, step, zero] = s.all("DynamicQuantizeLinear", [s.op("Abs", [s.op("Sign", [x])])], 3);
  const weights = tensor("int8", [WIDTH, 256], (i) => range - (i % 3));
  const sums = s.op("Cast", [s.op("MatMulInteger", [bytes, weights, zero])], { to: 1n });
  return s.dense(s.op("Mul", [sums, s.op("Mul", [step, scalar(scale)])]), 256);
}

test("quantised layers share their kernels although their scales differ", () => {
  const distinctKernels = (times: number): number => {
    const { s, model } = residual(times, (stack, x, i) => quantized(stack, x, 0.001 * (i + 1), 60 - i));
    expectRight(model, s.feeds);
    return new Set(compile(model, s.feeds).launches.map(({ key }) => key)).size;
  };
  expect(distinctKernels(6)).toBe(distinctKernels(3));
});

test.each([
  [[60, 61, 62], 4],
  [[60, 127, 62], 2],
])("weights up to %j are summed %i at a time where four could saturate", (ranges, group) => {
  const { s, model } = residual(3, (stack, x, i) => quantized(stack, x, 0.001, ranges[i]));
  const grouped = compile(model, s.feeds).launches.flatMap(({ key }) => /in groups of (\d)/.exec(key)?.[1] ?? []);
  expect(grouped.map(Number)).toEqual([group, group, group]);
  expectRight(model, s.feeds);
});

test("a layer that differs in an attribute, a wire, an index or a width is no repeat", () => {
  expectCalls(4, (s, x, i) => s.op("LeakyRelu", [x], { alpha: i === 2 ? 0.5 : 0.25 }), [3]);
  expectCalls(4, (s, x, i) => s.op("Sub", i === 1 ? [x, s.op("Tanh", [x])] : [s.op("Tanh", [x]), x]), [3]);
  expectCalls(4, (s, x, i) => s.op("CumSum", [x, tensor("int64", [], [i % 2])]), [2, 2]);
  expectCalls(4, (s, x, i) => s.dense(s.dense(x, WIDTH, i === 0 ? 4 : 6), i === 0 ? 4 : 6), [3]);
});

test("weights may be shared by the layers, be Constant nodes, or be another weight's Identity", () => {
  expectCalls(3, (s, x) => s.op("MatMul", [x, s.op("Constant", [], { value: noise([WIDTH, WIDTH]) })]), [3]);
  expectCalls(3, (s, x) => s.op("MatMul", [x, s.op("Constant", [], { value: s.weight(WIDTH, WIDTH) })]), [3]);
  let first = "";
  const tied = (s: Stack, x: string, i: number): string => {
    if (i !== 1) first = s.constant(s.weight(WIDTH, WIDTH));
    return s.op("MatMul", [x, i === 1 ? s.op("Identity", [first]) : first]);
  };
  expectCalls(3, tied, [3]);
});

test("a layer stays plain if compiling needs a constant that differs, or if it convolves or draws", () => {
  const resized = (s: Stack, x: string, i: number): string => {
    const wide = s.op("Resize", [x, "", tensor("float32", [2], [1, i + 2])]);
    return s.op("Slice", [wide, int64s(0), int64s(WIDTH), int64s(1)]);
  };
  expectCalls(3, resized, []);
  const convolved = (s: Stack, x: string): string => {
    const rows = s.op("Conv", [s.op("Unsqueeze", [x, int64s(1)]), s.weight(1, 1, 3)], { pads: [1n, 1n] });
    return s.op("Squeeze", [rows, int64s(1)]);
  };
  expectCalls(3, convolved, []);
  const { s, model } = residual(3, (stack, x) => stack.op("RandomUniformLike", [x]));
  expectRight(model, s.feeds);
});

test("a size that depends on data may come from outside a layer, and not from inside", () => {
  const s = new Stack();
  const flags = s.input(tensor("bool", [5], [1, 0, 1, 1, 0]));
  const rows = s.op("Compress", [s.input(noise([5, WIDTH])), flags], { axis: 0n });
  const model = s.model(s.repeat(rows, 3, (x) => s.op("Add", [x, s.dense(s.dense(s.norm(x)))])));
  expect(compile(model, s.feeds).calls).toEqual([3]);
  expectRight(model, s.feeds);

  const counted = (stack: Stack, x: string): string => {
    const count = stack.op("Size", [stack.op("NonZero", [stack.op("Relu", [x])])]);
    return stack.op("Div", [x, stack.op("Cast", [count], { to: 1n })]);
  };
  expectCalls(3, counted, []);
});

test("a layer's result may be joined with its argument", () => {
  const s = new Stack();
  const states = [s.op("Tanh", [s.input(noise([5, WIDTH]))])];
  s.repeat(states[0], 3, (x) => states[states.push(s.op("Add", [x, s.dense(s.norm(x))])) - 1]);
  const model = s.model(s.op("Concat", states, { axis: 1n }));
  const { calls, launches } = compile(model, s.feeds);
  expect(calls).toEqual([3]);
  for (const { buffers } of launches) expect(buffers.lastIndexOf(buffers[0])).toBe(0);
  expectRight(model, s.feeds);
});

test("layers are found in a branch and in a loop, with their weights outside", () => {
  const { s, model } = residual(3, (stack, x) => stack.norm(x));
  const [[x], [y]] = [Object.keys(s.feeds), model.outputs as string[]];
  const otherwise = { nodes: [node("Neg", [x], "negated")], outputs: ["negated"] };
  const branching = {
    ...model,
    outputs: ["chosen"],
    nodes: [
      node("ReduceMax", [x], "peak", { keepdims: 0n }),
      node("Cast", ["peak"], "flag", { to: 9n }),
      node("If", ["flag"], "chosen", { then_branch: { nodes: model.nodes, outputs: [y] }, else_branch: otherwise }),
    ],
  };
  const body = { inputs: ["trip", "going", x], outputs: ["going", y], nodes: model.nodes };
  const looping = {
    ...model,
    outputs: ["final"],
    constants: { ...model.constants, trips: tensor("int64", [], [2]) },
    nodes: [node("Loop", ["trips", "", x], "final", { body })],
  };
  for (const nested of [branching, looping]) {
    expect(compile(nested, s.feeds).calls).toEqual([3]);
    expectRight(nested, s.feeds);
  }
});

test("fused normalisations share a region from the first layer to the last", () => {
  const s = new Stack();
  let sum = s.op("Tanh", [s.input(noise([5, WIDTH]))]);
  const y = s.repeat(s.norm(sum), 4, (x, i) => {
    const inputs = [sum, s.dense(x), s.weight(WIDTH)];
    const [normalized, , , next] = s.all("com.microsoft.SkipSimplifiedLayerNormalization", inputs, i < 3 ? 4 : 1);
    const last = s.nodes[s.nodes.length - 1];
    last.outputs = last.outputs.map((name, output) => (output === 1 || output === 2 ? "" : name));
    sum = next;
    return normalized;
  });
  const model = s.model(y);
  expect(compile(model, s.feeds).calls).toEqual([4]);
  expectRight(model, s.feeds);
});

test.each([1, 4])("an index error names its own node, among %i layers and their like outside", (times) => {
  const indices: string[] = [];
  const permuted = (s: Stack, x: string): string => {
    indices.push(s.input(tensor("int64", [WIDTH], (i) => WIDTH - 1 - i)));
    return s.op("Gather", [x, indices[indices.length - 1]], { axis: 1n });
  };
  const { s, model } = residual(times, permuted);
  const x = Object.keys(s.feeds)[0];
  const whole = { ...s.model(...(model.outputs as string[]), permuted(s, x), permuted(s, x)) };
  const gathers = whole.nodes.filter(({ operator }) => operator === "Gather");
  for (const device of COMPILING) {
    const { run, compiled } = load(whole, device);
    for (const [i, { name }] of gathers.entries()) {
      const feeds = { ...s.feeds, [indices[i]]: tensor("int64", [WIDTH], () => 99) };
      expect(() => run(feeds).map(({ bytes }) => bytes), device).toThrow(`Gather node "${name}"`);
    }
    compiled.dispose();
  }
});

test("an error in compiling names the layer that has it", () => {
  const { s, model } = residual(3, (stack, x, i) => stack.op("Mul", [x, stack.input(noise([i === 2 ? 4 : 5, 1]))]));
  expect(() => compile(model, s.feeds)).toThrow(/^Mul node "2\.Mul1"/);
});

/**
 * A stack of random layers. Each draws the same choices, but for one that a mutation may turn, so most layers repeat and
 * some nearly do.
 */
function randomStack(seed: number): { s: Stack; model: ModelSpec } {
  const outer = new Random(seed);
  const s = new Stack();
  const rows = outer.pick([1, 3, 5]);
  const start = s.op("Tanh", [s.input(noise([rows, WIDTH], seed))]);
  const common = [start, s.op("Cos", [s.input(noise([rows, 1], seed))]), s.constant(noise([WIDTH], seed))];
  const y = s.repeat(start, outer.integer(3, 5), (input) => {
    const random = new Random(seed + 1000);
    let untilMutation = outer.chance(0.3) ? outer.integer(0, 14) : -1;
    const pick = <T>(...choices: T[]): T =>
      choices[(random.integer(0, choices.length - 1) + Number(untilMutation-- === 0)) % choices.length];
    const values = [input];
    const any = (): string => pick(...values, values[values.length - 1]);
    const steps = [
      (x: string) => s.op(pick("Tanh", "Relu", "Softsign"), [x]),
      (x: string) => s.op("LeakyRelu", [x], { alpha: pick(0.1, 0.3) }),
      (x: string) => s.op(pick("Add", "Sub", "Max"), pick([x, any()], [any(), x])),
      (x: string) => s.op(pick("Mul", "Add"), [x, pick(...common)]),
      (x: string) => s.op(pick("Mul", "Add"), [x, scalar(pick(1, 0.5, outer.real(), 0))]),
      (x: string) => s.op("Sub", [x, s.op("ReduceMean", [x, int64s(pick(0, 1))])]),
      (x: string) =>
        s.op("Concat", pick(s.all("Split", [x, int64s(3, 5)], 2, { axis: 1n }).toReversed(), [x]), { axis: 1n }),
      (x: string) =>
        s.op(
          "Gather",
          [
            x,
            tensor(
              "int64",
              [WIDTH],
              (
                (by) => (i) =>
                  (i + by) % WIDTH
              )(pick(1, 2)),
            ),
          ],
          { axis: 1n },
        ),
      (x: string) =>
        s.op("Add", [x, s.op("Cast", [tensor(pick("float16", "int8"), [1], [outer.integer(0, 2)])], { to: 1n })]),
      (x: string) => s.op("Transpose", [s.op("MatMul", [s.weight(WIDTH, WIDTH), s.op("Transpose", [x])])]),
      (x: string) => s.op("Mul", [x, s.input(s.weight(pick(rows, 1), WIDTH))]),
      (x: string) => s.norm(x, pick(0.1, 0.5)),
      (x: string) => s.attention(s.op("Tanh", [x])),
      (x: string) => ((width) => s.dense(s.dense(x, WIDTH, width), width))(pick(4, 6)),
    ];
    for (let count = random.integer(2, 5); count > 0; count--) {
      values.push(random.pick(steps)(values[values.length - 1]));
      if (pick(false, false, false, false, true)) s.outputs.push(s.op(pick("Neg", "Identity"), [any()]));
    }
    return s.op("Add", [input, s.dense(s.op("Tanh", [values[values.length - 1]]))]);
  });
  const model = s.model(y);
  return { s, model: outer.chance(0.5) ? { ...model, nodes: outer.shuffled(model.nodes) } : model };
}

/** A driver is slow to compile shaders. */
const SEEDS = GPU ? 8 : 30;

test("random stacks of repeats and near-repeats give the reference's results", () => {
  let shared = 0;
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { s, model } = randomStack(seed);
    if (compile(model, s.feeds).calls.length > 0) shared++;
    expectRight(model, s.feeds, [COMPILING[seed % COMPILING.length]], `seed ${seed}`);
  }
  expect(shared).toBeGreaterThan(0.7 * SEEDS);
});
