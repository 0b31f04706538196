/** Files as NumPy's users save them. */

import Zip from "adm-zip";
import { afterEach, expect, test, vi } from "vitest";
import { concatenate } from "../../src/formats/bytes.ts";
import { encodeNpy } from "../../src/formats/npy.ts";
import { tensor } from "../onnx/write.ts";
import { negation } from "../program/models.ts";
import { OUTPUTS, workspace } from "./workspace.ts";

const npy = (...args: Parameters<typeof tensor>) => concatenate(encodeNpy(tensor(...args)));

function npz(members: Record<string, Uint8Array>): Buffer {
  const zip = new Zip();
  for (const [name, bytes] of Object.entries(members)) zip.addFile(name, Buffer.from(bytes));
  return zip.toBuffer();
}

const ARCHIVE = npz({
  "x.npy": npy("float32", [2, 2], [1, 2, 3, -4]),
  "rows.npy": npy("int32", [1], [1]),
  "__MACOSX/._x.npy": Uint8Array.of(0),
});

afterEach(() => void vi.restoreAllMocks());

test("a .npz file gives its arrays by name", async () => {
  const { json } = workspace({ "all.npz": ARCHIVE });
  expect((await json("run @m.onnx --input @all.npz")).outputs).toEqual(OUTPUTS);
  expect((await json("run @m.onnx --input x=@all.npz rows=@rows.json")).outputs).toEqual(OUTPUTS);
});

test("one that is cut off or damaged is refused, and none is written", async () => {
  const { cli } = workspace({
    "cut.npz": ARCHIVE.subarray(0, 200),
    "damaged.npz": ARCHIVE.map((byte, i) => (i > 50 && i < 250 ? byte ^ 1 : byte)),
  });
  for (const name of ["cut", "damaged"])
    expect((await cli(`run @m.onnx --input @${name}.npz`)).err).toMatch(/\.npz: this is no whole/);
  expect((await cli("run @m.onnx --input @in.json --output @y.npz")).err).toMatch(/only read/);
});

test.each([
  ["int32", [3, -2], "int64", [-3, 2]],
  ["int64", [2n ** 31n - 1n], "int32", [1 - 2 ** 31]],
  ["float64", [2, -1], "int64", [-2, 1]],
  ["bool", [1], "float32", [-1]],
  ["float32", [0.5, Number.NaN], "float64", [-0.5, "NaN"]],
  ["float64", [0.1], "float32", [-0.1]],
  ["int64", [2n ** 31n], "int32", /cannot hold the int64 2147483648 at position 0/],
  ["int32", [1, 2 ** 24 + 1], "float32", /cannot hold the int32 16777217 at position 1/],
  ["int64", [2n ** 53n + 1n], "float64", /cannot hold/],
  ["float32", [1.5], "int32", /cannot hold the float32 1.5/],
  ["float32", [Number.NaN], "int64", /cannot hold the float32 NaN/],
  ["float64", [1e39], "float32", /cannot hold the float64 1e\+39/],
  ["float32", [0.1], "float16", /cannot hold/],
])("%s %s for an input of %s", async (from, elements, to, expected) => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const { cli, json } = workspace({ "n.onnx": negation(to), "x.npy": npy(from, [elements.length], elements) });
  const command = "run @n.onnx --input @x.npy --device reference";
  if (expected instanceof RegExp) return expect((await cli(command)).err).toMatch(expected);
  const { data } = (await json(command)).outputs.y;
  expect(data.map((x) => (to === "float32" ? Math.fround(x) : x))).toEqual(
    expected.map((x) => (to === "float32" ? Math.fround(x) : x)),
  );
  expect(warn.mock.calls.flat()).toEqual(
    from === "float64" && to === "float32" ? ['note: input "x" was rounded from float64 to float32'] : [],
  );
});
