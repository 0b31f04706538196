/** A folder with a small model and its inputs, and the command line run in it. */

import { expect } from "vitest";
import { execute } from "../../src/cli/commands.ts";
import { affine } from "../program/models.ts";
import { scratch } from "../scratch.ts";

export const Y = { dtype: "float32", shape: [2, 3], data: [9, 12, -9, -13, -14, 33] };
export const OUTPUTS = { y: Y, chosen: { dtype: "float32", shape: [1, 3], data: [-13, -14, 33] } };

/** In a command, `@name` is the file of that name. */
export function workspace(files = {}) {
  const at = scratch({
    "m.onnx": affine(),
    "in.json": '{"x": [[1, 2], [3, -4]], "rows": [1]}',
    "rows.json": "[1]",
    ...files,
  });
  async function cli(command) {
    const [out, err] = [[], []];
    const args = command.split(" ").map((word) => word.replace(/@(.*)/, (_, name) => at(name)));
    const status = await execute(args, { write: (text) => out.push(text) }, { write: (text) => err.push(text) });
    return { status, out: out.join(""), err: err.join("") };
  }
  async function text(command) {
    const { status, out, err } = await cli(command);
    expect({ status, err }).toEqual({ status: 0, err: "" });
    return out;
  }
  return { at, cli, text, json: async (command) => JSON.parse(await text(`${command} --json`)) };
}
