/** Strings, maps, sequences and optionals, through both public interfaces. */

import * as peer from "onnxruntime-node";
import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { Pattern } from "../../src/onnx/stepwise/pattern.ts";
import * as ort from "../../src/ort/index.ts";
import { atOnce } from "../../src/stages.ts";
import { DEVICES } from "../devices.ts";
import { int64s, type ModelSpec, node, tensor, texts, writeModel } from "./write.ts";

const words = (dims: number[], ...data: string[]) => ["string", data, dims] as const;
const SENTENCES = words([4], "The cat, the hat!", "", "  Ünï côdé  😀 x_1", "a,b;;c");

async function expectLikePeer(model: ModelSpec, feeds: Record<string, readonly [string, unknown, number[]]>) {
  const inputs = Object.fromEntries(
    Object.entries(feeds).map(([name, [type, , dims]]) => [name, [type, dims.map(() => null)]]),
  );
  const file = writeModel({ opset: 20, inputs, ...model });
  const results = async (api, options) => {
    const session = await api.InferenceSession.create(file, options);
    const outputs = await session.run(
      Object.fromEntries(Object.entries(feeds).map(([name, args]) => [name, new api.Tensor(...args)])),
    );
    await session.release();
    return Object.values(outputs).map(({ type, dims, data }) => ({ type, dims, data: [...data] }));
  };
  const expected = await results(peer, { logSeverityLevel: 4 });
  for (const device of DEVICES) expect(await results(ort, { executionProviders: [device] }), device).toEqual(expected);
}

const tokenizer = (attributes: object) =>
  node("com.microsoft.Tokenizer", ["x"], "y", { mark: 0n, mincharnum: 1n, pad_value: "#", ...attributes });
const ml = (operator: string, attributes: object, inputs = ["x"]) =>
  node(`ai.onnx.ml.${operator}`, inputs, "y", attributes);

describe("like ONNX Runtime", () => {
  const pets = words([2, 3], "dog", "cat", "ému", "cat", "", "Cat");
  test.each([
    [tokenizer({ tokenexp: "[a-zA-Z0-9_]+", mincharnum: 2n }), "string", SENTENCES],
    [tokenizer({ tokenexp: "\\b\\w\\w+\\b|\\pL", mark: 1n }), "string", SENTENCES],
    [tokenizer({ tokenexp: "(?i)t|the|the cat" }), "string", SENTENCES],
    [tokenizer({ separators: [" ", "[,;]"] }), "string", SENTENCES],
    [tokenizer({ separators: [""] }), "string", SENTENCES],
    [tokenizer({ tokenexp: "z", mark: 1n }), "string", pets],
    [node("StringSplit", ["x"], ["y", "counts"], { maxsplit: 1n }), "string", SENTENCES],
    [node("StringSplit", ["x"], ["y", "counts"], { delimiter: ";" }), "string", SENTENCES],
    [node("StringConcat", ["x", "suffixes"], "y"), "string", pets],
    [node("RegexFullMatch", ["x"], "y", { pattern: "[[:lower:]]{3}|[^\\W\\d]*" }), "bool", pets],
    [node("Equal", ["x", "suffixes"], "y"), "bool", pets],
    [node("Transpose", ["x"], "y"), "string", pets],
    [node("Unique", ["x"], "y"), "string", pets],
    [node("Cast", ["x"], "y", { to: 1n }), "float32", words([5], "1e3", " -2.5x", "INF", "nan", ".5")],
    [node("Cast", ["x"], "y", { to: 7n }), "int64", words([2], "9007199254740993", "-7.9")],
    [node("Cast", ["x"], "y", { to: 8n }), "string", ["float32", [0.1, -1e-5, 123456789, 100, NaN, -Infinity, 0], [7]]],
    [ml("OneHotEncoder", { cats_strings: ["cat", "dog"] }), "float32", pets],
    [ml("LabelEncoder", { keys_strings: ["cat", "dog"], values_strings: ["C", "D"] }), "string", pets],
    [ml("CategoryMapper", { cats_strings: ["cat", "dog"], cats_int64s: [5n, 7n] }), "int64", pets],
    [
      ml("CategoryMapper", { cats_strings: ["cat", "dog"], cats_int64s: [5n, 7n], default_string: "?" }),
      "string",
      ["int64", [7n, 1n], [2]],
    ],
    [ml("ArrayFeatureExtractor", {}, ["x", "picks"]), "string", pets],
    [
      node("TfIdfVectorizer", ["x"], "y", {
        ...{ mode: "TF", min_gram_length: 1n, max_gram_length: 2n, max_skip_count: 1n, ngram_counts: [0n, 2n] },
        ...{ pool_strings: ["cat", "dog", "dog", "ému", "cat", "Cat"], ngram_indexes: [3n, 1n, 0n, 2n] },
      }),
      "float32",
      pets,
    ],
  ])("%#: $operator", (subject, type, x) => {
    const constants = { suffixes: texts([3], "dog", "s", "Cat"), picks: int64s(2, 0) };
    return expectLikePeer({ outputs: { y: [type] }, constants, nodes: [subject] }, { x });
  });

  test("strings pass through functions, loops and branches", () => {
    const body = {
      inputs: { i: ["int64", []], go: ["bool", []], text: ["string"] },
      outputs: { on: ["bool", []], longer: ["string"], seen: ["string"] },
      nodes: [
        node("Identity", ["go"], "on"),
        node("local.Number", ["text", "i"], "longer", { gap: "-" }),
        node("Identity", ["text"], "seen"),
      ],
    };
    const nodes = [
      node("Constant", [], "gap", { value_string: { reference: "gap" } }),
      node("Cast", ["n"], "digits", { to: 8n }),
      node("StringConcat", ["s", "gap"], "t"),
      node("StringConcat", ["t", "digits"], "u"),
    ];
    const functions = [{ operator: "local.Number", inputs: ["s", "n"], outputs: ["u"], nodes }];
    const loop = node("Loop", ["three", "", "x"], ["y", "all"], { body });
    const model = {
      outputs: { y: ["string"], all: ["string"] },
      constants: { three: tensor("int64", [], [3]) },
      functions,
      nodes: [loop],
    };
    const inputs = { x: ["string", [2]] };
    return tk.load(writeModel({ ...model, inputs, opset: 20 })).then((program) => {
      expect(program.runSync({ x: ["a", "b"] })).toEqual({
        y: ["a-0-1-2", "b-0-1-2"],
        all: [
          ["a", "b"],
          ["a-0", "b-0"],
          ["a-0-1", "b-0-1"],
        ],
      });
    });
  });
});

describe("patterns", () => {
  test.each([
    ["a.c", ["abc", "a😀c"], ["a\nc", "ac"]],
    ["(?s)a.c", ["a\nc"], []],
    ["(?i:a)b", ["Ab"], ["AB"]],
    ["(ab|a)(c|bcd){1,2}?", ["abcd", "abcc"], ["ab", "accc"]],
    ["[]a-]+\\Q.*\\E\\x41\\x{1F600}", ["]-a.*A😀"], ["a.xA😀"]],
    ["\\p{Greek}\\PL[^\\d\\s]", ["α1é"], ["a1é", "α1 "]],
    ["(?m)a$\\n^b", ["a\nb"], []],
    ["x{,2}(a*)*", ["x{,2}aa"], ["xx"]],
  ])("%s", (source, matched, unmatched) => {
    expect([...matched, ...unmatched].filter((text) => atOnce(new Pattern(source).matches(text)))).toEqual(matched);
  });

  test.each(["(", "a)", "[a", "*", "a**", "(?=a)", "(a)\\1", "a{1001}", "[z-a]", "\\p{Nothing}"])(
    "%s is invalid",
    (source) => {
      expect(() => new Pattern(source)).toThrow(expect.objectContaining({ code: "model" }));
    },
  );

  test("one that would make a backtracking engine hang is matched, with pauses", () => {
    const stages = new Pattern("(a+)+b").matches("a".repeat(50_000));
    expect(stages.next().done).toBe(false);
    expect(atOnce(stages)).toBe(false);
  });
});

describe.each(DEVICES)("at the edge of a model on %s", (device) => {
  const classifier = writeModel({
    inputs: { features: ["map from string to float32"] },
    outputs: { label: ["string", [1]], chances: ["sequence of map from string to float32"] },
    nodes: [
      node("ai.onnx.ml.DictVectorizer", ["features"], "x", { string_vocabulary: ["fur", "fins"] }),
      node("ai.onnx.ml.LinearClassifier", ["x"], ["label", "scores"], {
        coefficients: [1, 0, 0, 1],
        intercepts: [0, 0.5],
        classlabels_strings: ["cat", "__proto__"],
      }),
      node("ai.onnx.ml.ZipMap", ["scores"], "chances", { classlabels_strings: ["cat", "__proto__"] }),
    ],
  });

  test("maps and strings go in and out, also once the model has been saved", async () => {
    using program = await tk.load(classifier, { device });
    expect(program.outputs.map(({ type }) => type)).toEqual([
      "string tensor",
      "sequence of map from string to float32 tensor",
    ]);
    const features = new Map([
      ["fur", 2],
      ["wings", 9],
    ]);
    const expected = {
      label: ["cat"],
      chances: [
        new Map([
          ["cat", 2],
          ["__proto__", 0.5],
        ]),
      ],
    };
    for (const saved of [classifier, program.encode(), program.toJSON()]) {
      using loaded = await tk.load(saved, { device });
      expect(await loaded.run({ features })).toEqual(expected);
    }
    await expect(program.run({ features: { fur: 2 } })).rejects.toThrow(/"features" must be a map/);
    await expect(program.run({ features: new Map([[1, 2]]) })).rejects.toThrow(/no string/);
    expect(() => program.call({ features })).toThrow(/can only be run/);
  });

  test("a map of integers is cast to a row", async () => {
    const nodes = [ml("CastMap", { cast_to: "TO_FLOAT", map_form: "SPARSE", max_map: 4n })];
    using program = await tk.load(writeModel({ inputs: { x: ["map from int64 to string"] }, outputs: ["y"], nodes }), {
      device,
    });
    expect([
      ...(await (
        await program.run({
          x: new Map([
            [2n, "1.5"],
            [0, "-3"],
          ]),
        })
      ).y.data()),
    ]).toEqual([-3, 0, 1.5, 0]);
  });

  test("a sequence is an array of tensors, and an empty optional is null", async () => {
    const model = {
      inputs: { list: ["sequence of float32"], extra: ["optional float32"], item: ["float32"] },
      outputs: { longer: ["sequence of float32"], has: ["bool"], same: ["optional float32"] },
      nodes: [
        node("SequenceInsert", ["list", "item"], "longer"),
        node("OptionalHasElement", ["extra"], "has"),
        node("Identity", ["extra"], "same"),
      ],
    };
    using program = await tk.load(writeModel(model), { device });
    const { longer, has, same } = await program.run({
      list: [tk.tensor([1, 2]).mul(2)],
      extra: null,
      item: tk.tensor([[3]]),
    });
    expect(await Promise.all([...longer, has].map(async (each) => [each.shape, ...(await each.data())]))).toEqual([
      [[2], 2, 4],
      [[1, 1], 3],
      [[], 0],
    ]);
    expect(same).toBe(null);
    await expect(
      program.run({ list: [tk.tensor([1], { dtype: "int32" })], extra: null, item: tk.tensor(1) }),
    ).rejects.toThrow(/"list" must be a sequence of float32/);
  });

  test("uneven arrays, a wrong shape and arithmetic on strings are clear errors", async () => {
    const taking = (operator: string) =>
      tk.load(
        writeModel({
          inputs: { x: ["string", ["n", 1]] },
          outputs: { y: ["string"] },
          nodes: [node(operator, ["x"], "y")],
        }),
        { device },
      );
    using program = await taking("Identity");
    await expect(program.run({ x: [["a"], []] })).rejects.toThrow(/even lengths/);
    await expect(program.run({ x: ["a"] })).rejects.toThrow("expected string[n, 1], got string[1]");
    await expect((await taking("Neg")).run({ x: [["a"]] })).rejects.toThrow(/Neg node.*cannot take strings/);
  });

  test("through ONNX Runtime's interface, an output that is not fetched stops nothing", async () => {
    const nodes = [node("Neg", ["x"], "y"), node("ImageDecoder", ["x"], "picture")];
    const file = writeModel({ opset: 20, inputs: { x: ["float32", [1]] }, outputs: ["y", "picture"], nodes });
    const [session, x] = [
      await ort.InferenceSession.create(file, { executionProviders: [device] }),
      new ort.Tensor("float32", [2]),
    ];
    expect([...(await session.run({ x }, ["y"])).y.data]).toEqual([-2]);
    await expect(session.run({ x })).rejects.toThrow(/not supported: ImageDecoder/);
    await expect(tk.load(file)).rejects.toThrow(/not supported: ImageDecoder/);
  });
});
