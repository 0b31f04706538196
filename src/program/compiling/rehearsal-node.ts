/**
 * Most of a first compilation's time goes into the engine's own first look at each function of the compiler. The compiler's
 * thread starts while the model is still being read, so it has that over with on a tiny model, and drops the result.
 */

import { seal } from "../../graph/constant.ts";
import { zeros } from "../../graph/data.ts";
import type { Attribute, SourceGraph, SourceNode } from "../../graph/source.ts";
import type { Stages } from "../../stages.ts";
import { compileOutline } from "./compiler.ts";

const WIDTH = 32;
const SHAPE = ["batch", "length", WIDTH];

const node = (
  operator: string,
  inputs: string[],
  output: string,
  ...attributes: [string, Attribute][]
): SourceNode => ({
  domain: "",
  operator,
  version: 17,
  label: "",
  inputs,
  outputs: [output],
  attributes: new Map(attributes),
});

/** It meets every stage, and the templates that most models need: a reduction, a product and attention. */
const MODEL: SourceGraph = {
  inputs: [{ name: "x", dtype: "float32", shape: SHAPE }],
  outputs: [{ name: "y", dtype: "float32", shape: SHAPE }],
  constants: new Map([
    ["scale", seal(zeros("float32", [WIDTH]), 0)],
    ["weights", seal(zeros("float32", [WIDTH, WIDTH]), 1)],
  ]),
  nodes: [
    node("LayerNormalization", ["x", "scale"], "normalized"),
    node("MatMul", ["normalized", "weights"], "projected"),
    node("Erf", ["projected"], "queries"),
    node("Transpose", ["x"], "keys", ["perm", [0n, 2n, 1n]]),
    node("MatMul", ["queries", "keys"], "scores"),
    node("Softmax", ["scores"], "shares"),
    node("MatMul", ["shares", "x"], "y"),
  ],
  functions: [],
};

export function rehearse(): Stages<unknown> {
  const outline = { text: "", constants: [], declared: [SHAPE] };
  const inputs = [zeros("float32", [1, WIDTH, WIDTH])];
  return compileOutline(
    outline,
    { inputs, donated: [], target: { kind: "native", isa: process.arch === "arm64" ? "neon-dot" : "avx2" } },
    MODEL,
  );
}
