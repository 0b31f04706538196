import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, describe, expect, test } from "vitest";
import { PAGE, withOperatorTable } from "../../scripts/operator-table.ts";
import { TensorkilnError } from "../../src/error.ts";
import { findUnsupported } from "../../src/onnx/support.ts";
import { parseTensorProto } from "../../src/onnx/tensor.ts";
import { modelOf } from "../../src/program/describe.ts";
import { readOnnx } from "../../src/program/read-onnx.ts";
import { atOnce } from "../../src/stages.ts";
import { parseOnnx } from "./parse.ts";
import { noise, run, valuesOf } from "./run.ts";
import { encode, int64s, type ModelSpec, node, type TensorSpec, tensor, writeModel } from "./write.ts";

const WEIGHT = tensor("float32", [3], [1, 2, 3]);

const scaling = (w: TensorSpec = WEIGHT): ModelSpec => ({
  inputs: { x: ["float32", ["n", null, 3]] },
  outputs: { y: ["float32"] },
  constants: { w },
  nodes: [node("Mul", ["x", "w"], "t", {}, "scale"), node("Softmax", ["t"], "y", { axis: -1n })],
});

const failure = (code: string, message: RegExp) =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });

describe("decoding", () => {
  test("gives the declared types, and weights that are views of the file", () => {
    const bytes = writeModel(scaling());
    const model = parseOnnx(bytes);
    expect(model.inputs).toEqual([{ name: "x", dtype: "float32", shape: ["n", null, 3] }]);
    expect(model.outputs).toEqual([{ name: "y", dtype: "float32", shape: undefined }]);
    expect(model.nodes[0]).toMatchObject({ operator: "Mul", version: 18, label: "scale", inputs: ["x", "w"] });
    expect(model.constants.get("w")).toEqual(WEIGHT);
    expect(model.constants.get("w")?.bytes.buffer).toBe(bytes.buffer);
  });

  test("keeps 64-bit attributes exact", () => {
    const integers = [2n ** 63n - 1n, -(2n ** 63n), 2n ** 53n + 1n, -1n, 0n];
    const { nodes } = parseOnnx(
      writeModel({ outputs: ["y"], nodes: [node("Constant", [], "y", { value_ints: integers })] }),
    );
    expect(nodes[0].attributes.get("value_ints")).toEqual(integers);
  });

  test.each([
    ["float32", 1n, 4, [1.5, -2], [1.5, -2]],
    ["int8", 3n, 5, [-128n, 127n], [-128, 127]],
    ["bool", 9n, 5, [0n, 7n], [0, 1]],
    ["float16", 10n, 5, [0x3c00n, 0xc000n], [1, -2]],
    ["int64", 7n, 7, [-(2n ** 63n), 5n], [-(2n ** 63n), 5n]],
    ["uint64", 13n, 11, [2n ** 64n - 1n, 5n], [2n ** 64n - 1n, 5n]],
  ])("reads %s listed element by element", (dtype, code, field, listed, expected) => {
    const { data } = parseTensorProto(encode([1, 2n], [2, code], [field, listed]));
    expect([data.dtype, valuesOf(data)]).toEqual([dtype, expected]);
  });

  test("takes a weight that is also listed as an input for a weight", () => {
    const model = parseOnnx(writeModel({ ...scaling(), inputs: ["x", "w"] }));
    expect(model.inputs.map(({ name }) => name)).toEqual(["x"]);
  });

  test("runs nodes that are out of order", () => {
    const feeds = { x: noise([2, 1, 3]) };
    expect(run({ ...scaling(), nodes: scaling().nodes.toReversed() }, feeds)).toEqual(run(scaling(), feeds));
  });

  test("refuses a tensor whose bytes do not fill its shape", () => {
    expect(() => parseOnnx(writeModel(scaling({ ...WEIGHT, shape: [2 ** 30, 2 ** 30] })))).toThrow(
      failure("model", /"w" has 12 bytes/),
    );
  });
});

describe("a file that is no model", () => {
  const text = (content: string) => new TextEncoder().encode(content);
  test.each([
    ["is empty", new Uint8Array()],
    ["Git LFS pointer", text("version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 90387606\n")],
    ["Git LFS pointer", text("\ufeffversion https://git-lfs.github.com/spec/v1\r\noid sha256:0123\r\n")],
    ["HTML page", text("\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>")],
    ["PyTorch checkpoint", text(`PK\x03\x04${"\0".repeat(26)}archive/data.pkl`)],
    ["PyTorch checkpoint", Uint8Array.of(0x80, 2, 0x8a, 10, 0x6c, 0xfc)],
    ["safetensors", text("\x02\0\0\0\0\0\0\0{}")],
    ["gzip", gzipSync(writeModel(scaling()))],
    ["JSON", text('{"error": "Entry not found"}')],
  ])("%s", (cause, bytes) => {
    expect(() => parseOnnx(bytes)).toThrow(failure("model", new RegExp(cause)));
  });

  test("is cut off, wherever it ends", () => {
    const bytes = writeModel(scaling());
    for (let length = 1; length < bytes.length; length++) {
      expect(() => parseOnnx(bytes.subarray(0, length)), `${length} bytes`).toThrow(failure("model", /cut off/));
    }
  });

  test("with any one byte damaged, gives a graph or our own error", () => {
    const bytes = writeModel(scaling());
    let refusals = 0;
    for (const position of bytes.keys()) {
      for (const mask of [0x01, 0x04, 0x80, 0xff]) {
        try {
          findUnsupported(parseOnnx(bytes.with(position, bytes[position] ^ mask)));
        } catch (error) {
          expect(error).toBeInstanceOf(TensorkilnError);
          refusals++;
        }
      }
    }
    expect(refusals).toBeGreaterThan(bytes.length);
  });
});

describe("external data", () => {
  const root = mkdtempSync(join(tmpdir(), "tensorkiln-"));
  const folder = join(root, "snapshots", "main");
  for (const path of [folder, join(root, "blobs")]) mkdirSync(path, { recursive: true });
  for (const path of ["blob", "blobs/1"])
    writeFileSync(join(root, path), Buffer.concat([Buffer.alloc(5), WEIGHT.bytes]));
  writeFileSync(join(folder, "model.onnx"), "");
  symlinkSync("../../blobs/1", join(folder, "model.onnx_data"));
  symlinkSync("../../blob", join(folder, "stray"));
  const read = (bytes: Uint8Array) => readOnnx(bytes, join(folder, "model.onnx"), [], {}).then(({ graph }) => graph);
  afterAll(() => rmSync(root, { recursive: true }));
  const stored = (location: string, offset = 5) =>
    writeModel(scaling({ ...WEIGHT, external: { location, offset, length: 12 } }));

  test("is read through a hub cache's symbolic link", async () => {
    expect((await read(stored("model.onnx_data"))).constants.get("w")).toEqual(WEIGHT);
  });

  test.each([
    "../blob",
    "a/../../blob",
    "..\\blob",
    join(root, "blob"),
    "C:blob",
    "file:blob",
    "%2e%2e/blob",
    " /blob",
    "",
  ])("cannot be %j", async (location) => {
    await expect(read(stored(location))).rejects.toThrow(failure("model", /outside the model's folder/));
  });

  test("cannot be a link to any other place", async () => {
    await expect(read(stored("stray"))).rejects.toThrow(failure("model", /links to a file outside/));
  });

  test("is named when it is missing, short or out of reach", async () => {
    await expect(read(stored("other.bin"))).rejects.toThrow(failure("io", /other\.bin is missing/));
    await expect(read(stored("model.onnx_data", 6))).rejects.toThrow(failure("io", /cut off/));
    expect(() => parseOnnx(stored("model.onnx_data"))).toThrow(failure("io", /external data file "model.onnx_data"/));
  });
});

describe("what is not supported", () => {
  test("is listed all together, from every depth", () => {
    const inner = { outputs: ["r"], nodes: [node("ImageDecoder", ["s"], "r")] };
    const model = parseOnnx(
      writeModel({
        inputs: { s: ["complex64", [1]], c: ["bool", []] },
        outputs: ["a", "b", "d"],
        nodes: [
          node("If", ["c"], "a", { then_branch: inner, else_branch: inner }),
          node("ai.onnx.preview.training.Adam", ["c"], "b"),
          node("Cast", ["c"], "d", { to: 23n }),
          node("constructor", ["c"], "unused"),
        ],
      }),
    );
    const lines = [
      "ai.onnx.preview.training.Adam (1 node)",
      "Cast of float4e2m1 (1 node)",
      "ImageDecoder (2 nodes)",
      'complex64 tensor as the input "s"',
    ];
    expect(findUnsupported(model)).toEqual(
      lines.map((words, i) => ({ words, outputs: [["b"], ["d"], ["a"], ["a", "b", "d"]][i] })),
    );
    expect(() => atOnce(modelOf(model, false))).toThrow(failure("unsupported", /Adam.*ImageDecoder/));
  });

  test("includes operator sets that are newer than ours", () => {
    expect(findUnsupported(parseOnnx(writeModel({ ...scaling(), opset: 99 }))).map(({ words }) => words)).toEqual([
      "opset 99, newer than 27 (2 nodes)",
    ]);
  });

  test("agrees with the documentation", () => {
    const page = readFileSync(PAGE, "utf8");
    expect(page).toContain("GroupQueryAttention");
    expect(page).toBe(withOperatorTable(page));
  });
});

describe("an error names its node", () => {
  const x = noise([2, 3]);

  test("when a size that depends on data fails during the run", () => {
    const nodes = [node("NonZero", ["x"], "places"), node("Reshape", ["places", "k"], "y", {}, "fold")];
    expect(() => run({ outputs: ["y"], constants: { k: int64s(5) }, nodes }, { x })).toThrow(
      failure("shape", /^Reshape node "fold": /),
    );
  });

  test.each([
    ["shape", /^Reshape node "fold": .*cannot become \[4, 2\]/, node("Reshape", ["x", "k"], "y", {}, "fold")],
    [
      "index",
      /^Gather node "look": index 4 is out of range for an axis of size 2/,
      node("Gather", ["x", "k"], "y", {}, "look"),
    ],
    ["dtype", /^Add node that makes "y": .*dtypes differ/, node("Add", ["x", "one"], "y")],
    ["dtype", /^LeakyRelu node .*not defined for int64/, node("LeakyRelu", ["k"], "y")],
    ["model", /^Concat node .*axis is missing/, node("Concat", ["x", "x"], "y")],
    ["model", /^Relu node .*nothing in the model defines "z"/, node("Relu", ["z"], "y")],
    ["model", /^Softmax node .*axis is no integer/, node("Softmax", ["x"], "y", { axis: "last" })],
  ])("%s: %s", (code, message, culprit) => {
    expect(() =>
      run({ outputs: ["y"], constants: { k: int64s(4, 2), one: int64s(1) }, nodes: [culprit] }, { x }),
    ).toThrow(failure(code, message));
  });
});
