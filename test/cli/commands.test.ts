import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { STAGES } from "../../src/compile/inspect.ts";
import { concatenate } from "../../src/formats/bytes.ts";
import { decodeNpy, encodeNpy } from "../../src/formats/npy.ts";
import { encodeSafetensors } from "../../src/formats/safetensors.ts";
import * as tk from "../../src/index.ts";
import { CPU_DEVICES } from "../devices.ts";
import { tensor, writeTensor } from "../onnx/write.ts";
import { negation, unsupported } from "../program/models.ts";
import { OUTPUTS, workspace, Y } from "./workspace.ts";

const X = tensor("float32", [2, 2], [1, 2, 3, -4]);

describe("run", () => {
  test.each(CPU_DEVICES)("runs on %s", async (device) => {
    const report = await workspace().json(`run @m.onnx --input @in.json --device ${device} --threads 1`);
    expect(report).toEqual({ device, outputs: OUTPUTS });
  });

  test.each([
    ["x.npy", concatenate(encodeNpy(X))],
    ["a=b.NPY", concatenate(encodeNpy(X))],
    ["x.pb", writeTensor("other", X)],
    [
      "x.safetensors",
      concatenate(
        encodeSafetensors(
          new Map([
            ["other", tensor("bool", [], [1])],
            ["x", X],
          ]),
        ),
      ),
    ],
    ["nested.json", "\ufeff[\r\n  [1, 2e0],\r\n  [3.0, -4]\r\n]\r\n"],
    ["typed.json", '{"data": [1, 2, 3, -4], "shape": [2, 2], "dtype": "float32"}'],
  ])("reads %s", async (name, content) => {
    const { json } = workspace({ [name]: content });
    expect((await json(`run @m.onnx --input x=@${name} rows=@rows.json`)).outputs).toEqual(OUTPUTS);
    expect((await json(`run @m.onnx --input rows=@rows.json --input x=@${name}`)).outputs).toEqual(OUTPUTS);
  });

  test("reads an input that is called data, and needs no name for a model's only input", async () => {
    const { text } = workspace({
      "n.onnx": negation("int32", "data"),
      "named.json": '{"data": [1]}',
      "typed.json": '{"shape": [1], "data": [1]}',
      "misnamed.json": '{"ids": [1]}',
    });
    for (const file of ["named.json", "typed.json", "misnamed.json", "rows.json"]) {
      expect(await text(`run @n.onnx --input @${file}`)).toBe("y  int32[1]  -1\n");
    }
  });

  test("writes each format so that it can be read back", async () => {
    const { at, text, json } = workspace({ "n.onnx": negation() });
    await text("run @m.onnx --input @in.json --output @all.json y=@y.npy");
    expect(JSON.parse(readFileSync(at("all.json"), "utf8"))).toEqual(OUTPUTS);
    expect(decodeNpy(new Uint8Array(readFileSync(at("y.npy"))))).toEqual(tensor("float32", Y.shape, Y.data));
    for (const file of ["o.npy", "o.pb", "o.safetensors", "o.json"]) {
      await text(`run @n.onnx --input x=@rows.json --output @${file}`);
      expect((await json(`run @n.onnx --input x=@${file}`)).outputs.y.data).toEqual([1]);
    }
  });
});

test("inspect describes a model, even one that cannot run", async () => {
  const { text, json } = workspace({ "u.onnx": unsupported() });
  expect(await json("inspect @m.onnx")).toMatchObject({
    inputs: [{ name: "x", dtype: "float32", shape: ["n", 2] }, { name: "rows" }],
    operators: { MatMul: 1, Gather: 1 },
    weights: [{ dtype: "float32", tensors: 1, elements: 6, bytes: 24 }],
    unsupported: [],
  });
  expect(await text("inspect @u.onnx")).toMatch(/Unsupported\n {2}custom\.First.*\n {2}custom\.Second/);
});

test("a name from a model cannot drive the terminal", async () => {
  const { text, cli } = workspace({ "e.onnx": negation("float32", "\x1b[2Jx") });
  expect(await text("inspect @e.onnx")).toContain("\\x1b[2Jx");
  expect((await cli("run @e.onnx")).err).not.toContain("\x1b");
});

test("bench times a model and its kernels on generated inputs", async () => {
  const { text, json } = workspace();
  const report = await json("bench @m.onnx --shape x=5x2 --runs 4");
  expect(report).toMatchObject({ runs: 4, inputs: [{ shape: [5, 2] }, { shape: [1] }] });
  expect(report.latencyMs.median).toBeGreaterThanOrEqual(report.latencyMs.min);
  expect(report.kernels.reduce((sum, { flops }) => sum + flops, 0)).toBe(2 * 5 * 2 * 3);
  expect(await text("bench @m.onnx --runs 1")).toMatch(/Latency.*\n.*Memory[\s\S]*Kernels/);
});

test("bench counts a launch for each trip, and has clocks only on a GPU", async () => {
  const trips = ({ x }) => ({ y: tk.loop({ init: x, count: 7, body: (y) => ({ state: y.tanh() }) }).state });
  const { cli, text } = workspace({ "m.tkp": tk.trace(trips, { x: { shape: [9] } }).encode() });
  expect(await text("bench @m.tkp --runs 1")).toMatch(/tanh +9 +7 /);
  expect((await cli("bench @m.tkp --clocks --device wasm")).err).toBe(
    "error: --clocks needs a GPU, and wasm is none\n",
  );
});

test("explain lists the kernels, and prints every stage", async () => {
  const { text, json } = workspace();
  const { kernels } = await json("explain @m.onnx --shape x=5x2");
  expect(await text("explain @m.onnx --shape x=5x2")).toContain(kernels[0].name);
  expect(await text("explain @m.onnx --stage source")).toContain("y = MatMul(x, w)");
  for (const stage of STAGES) expect((await json(`explain @m.onnx --stage ${stage}`)).listing).not.toBe("");
});

test("convert saves a program that runs alike, in either form", async () => {
  const { json } = workspace();
  const { hash } = await json("convert @m.onnx @m.tkp");
  expect((await json("convert @m.tkp @m.json")).hash).toBe(hash);
  for (const model of ["m.tkp", "m.json"])
    expect((await json(`run @${model} --input @in.json`)).outputs).toEqual(OUTPUTS);
});

test("devices says which one is the default", async () => {
  const { text, json } = workspace();
  const { cpu, devices } = await json("devices native wasm");
  expect(devices).toContainEqual({ name: cpu, available: true, detail: expect.any(String) });
  expect(await text("devices wasm")).toContain(`"cpu", is ${cpu}`);
});

test.each(["run", "inspect", "bench", "explain", "convert", "devices"])("%s has help", async (command) => {
  expect(await workspace().text(`${command} --help`)).toMatch(new RegExp(`^Usage: tensorkiln ${command}[^]*--json`));
});

test.each([
  ["run @absent.onnx", /absent\.onnx: .*no such file/],
  ["run @u.onnx", /First.*Second/],
  ["run @m.onnx --input rows=@rows.json", /input "x" is missing/],
  ["run @m.onnx --input z=@rows.json", /no input named "z"/],
  ["run @m.onnx --input @rows.json", /say which input/],
  ["run @m.onnx --input @in.json rows=@rows.json", /"rows" is given twice/],
  ["run @m.onnx --input x=@rows.json rows=@rows.json", /"x" has the wrong shape/],
  ["run @m.onnx --input x=@x.csv", /must end in \.npy/],
  ["run @m.onnx --input x=@utf16.json", /utf16\.json: .*UTF-8/],
  ["run @m.onnx --input x=@pointer.pb", /pointer\.pb: .*Git LFS pointer/],
  ["run @m.onnx --input @in.json --output @out.npy", /can hold one tensor/],
  ["run @m.onnx --input @in.json --output z=@out.npy", /no output named "z"/],
  ["run @m.onnx --device gpu", /no device "gpu"/],
  ["run @m.onnx --threads 0", /at least 1/],
  ["bench @m.onnx --shape x=5y2", /as in name=1x128/],
  ["bench @m.onnx --shape x=5x3", /wrong shape[\s\S]*--shape/],
  ["explain @m.onnx --stage last", /Allowed choices/],
  ["convert @m.onnx @out.npy", /must end in \.tkp/],
  ["launch", /unknown command/],
])("%s fails on standard error, with no stack trace", async (command, message) => {
  const { at, cli } = workspace({
    "u.onnx": unsupported(),
    "pointer.pb": "version https://git-lfs.github.com/spec/v1\n",
    "utf16.json": Buffer.from("\ufeff[[1, 2]]", "utf16le"),
  });
  const { status, out, err } = await cli(command);
  expect({ status, out, written: existsSync(at("out.npy")) }).toEqual({ status: 1, out: "", written: false });
  expect(err).toMatch(message);
  expect(err).not.toMatch(/\n\s+at /);
});

test("with --json, an error is JSON too", async () => {
  const errorOf = async (command) => JSON.parse((await workspace().cli(`${command} --json`)).err).error;
  expect(await errorOf("run @absent.onnx")).toEqual({ code: "io", message: expect.stringContaining("absent.onnx") });
  expect(await errorOf("run @m.onnx --fast")).toEqual({ code: "argument", message: "unknown option '--fast'" });
});

// Scripts read these, so a field may be added and never taken away.
test.each([
  [
    "inspect @m.onnx",
    "inputs(name dtype shape) outputs(name dtype shape) opsets operators weights(dtype tensors elements bytes) unsupported",
  ],
  [
    "explain @m.onnx",
    "device inputs(name dtype shape) kernels(name shape flops bytes operators nodes weights) routines arenaBytes",
  ],
  ["explain @m.onnx --stage graph", "stage listing"],
  [
    "bench @m.onnx --runs 1",
    "device threads inputs(name dtype shape) loadMs firstRunMs runs latencyMs peakBytes arenaBytes kernels(name shape flops bytes operators nodes weights count ms)",
  ],
  ["convert @m.onnx @m.tkp", "path bytes hash"],
  ["devices wasm", "cpu threads devices(name available detail)"],
])("%s has its fields in JSON", async (command, fields) => {
  const spell = ([name, value]) => (value[0] instanceof Object ? `${name}(${Object.keys(value[0]).join(" ")})` : name);
  expect(
    Object.entries(await workspace().json(command))
      .map(spell)
      .join(" "),
  ).toBe(fields);
});
