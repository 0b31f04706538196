import { expect, test } from "vitest";
import { node, writeModel } from "../onnx/write.ts";
import { workspace } from "./workspace.ts";

/** Only `Exp` is inexact. What follows it at once does not depend on it. */
const model = writeModel({
  inputs: { x: ["float32", [500]] },
  outputs: { y: ["float32", [500]] },
  nodes: [
    node("Neg", ["x"], "a"),
    node("Abs", ["a"], "b"),
    node("Exp", ["a"], "c"),
    node("Floor", ["b"], "d"),
    node("Neg", ["d"], "e"),
    node("Sub", ["c", "e"], "y"),
  ],
});

test("devices that agree give the status 0", async () => {
  expect(await workspace({ "e.onnx": model }).json("compare @e.onnx --device wasm")).toMatchObject({
    devices: ["wasm", "reference"],
    first: null,
  });
});

test("the first node where they differ is named, with the status 2", async () => {
  const { cli } = workspace({ "e.onnx": model });
  const { status, out } = await cli("compare @e.onnx --device wasm --tolerance 0 --json");
  expect([status, JSON.parse(out).first]).toMatchObject([2, { position: 2, operator: "Exp", value: { name: "c" } }]);
  expect((await cli("compare @e.onnx --device wasm --tolerance 0")).out).toMatch(/first differ at node 2, Exp/);
  expect((await cli("compare @e.onnx --device reference")).err).toMatch(/both devices are reference/);
});
