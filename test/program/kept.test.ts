/**
 * The files in kept/ stand for those that users have saved, so they are never written again. A new version of the format,
 * or a new primitive, adds a file. `NAME.run.json` has the hash of `NAME.tkp`, and a run of it from when it was saved.
 */

import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { openDevice } from "../../src/devices/devices.ts";
import { tensorFromJson } from "../../src/formats/json-tensor.ts";
import { CUBE_PARTS } from "../../src/graph/cube.ts";
import { DTYPES } from "../../src/graph/dtype.ts";
import { BINARY_DOMAINS, UNARY_DOMAINS } from "../../src/graph/primitives.ts";
import { allGraphs } from "../../src/graph/source.ts";
import * as tk from "../../src/index.ts";
import { readSource } from "../../src/program/read.ts";
import { fromData } from "../../src/tensor/tensor.ts";
import { READERS, ROUTINE_FLAGS } from "../../src/tensor/traced/attributes.ts";
import { expectClose } from "../tensor/harness.ts";
import { EXPECTED, runEverything } from "./everything.ts";

const kept = (name = "") => new URL(`kept/${name}`, import.meta.url);
const RUNS = readdirSync(kept()).flatMap((name) => /(.*)\.run\.json$/.exec(name)?.[1] ?? []);

const tensorsOf = (json) =>
  Object.fromEntries(
    Object.entries(json).map(([name, item]) => [name, fromData(tensorFromJson(item), openDevice("reference"))]),
  );

test.each(["version-1.tkp", "version-1.json"])("%s still loads, with the same results and hash", async (name) => {
  const program = await tk.load(kept(name));
  expect(runEverything(program)).toEqual(EXPECTED);
  expect(program.hash()).toBe("9ce14513047e6eb80f71208b59cce03b8e4d76f554426f294419071f22c1b97b");
});

test.each(RUNS)("%s.tkp still loads, with the same results and hash", async (name) => {
  const { hash, inputs, outputs } = JSON.parse(readFileSync(kept(`${name}.run.json`), "utf8"));
  const program = await tk.load(kept(`${name}.tkp`), { device: "reference" });
  expect([program.hash(), (await tk.load(program.toJSON())).hash()]).toEqual([hash, hash]);
  const results = program.runSync(tensorsOf(inputs));
  expect(Object.keys(results)).toEqual(Object.keys(outputs));
  for (const [output, expected] of Object.entries(tensorsOf(outputs))) {
    expect(results[output].dtype, output).toBe(expected.dtype);
    expectClose(results[output], expected, 1e-6);
    if (!expected.dtype.includes("float")) expect(results[output].toArray(), output).toEqual(expected.toArray());
  }
});

test("the kept files have every word that a traced program can be saved with", async () => {
  const graphs = (await Promise.all(RUNS.map((name) => readSource(kept(`${name}.tkp`))))).flatMap(allGraphs);
  const words = graphs.flatMap(({ nodes, constants }) => [
    ...Array.from(constants.values(), ({ dtype }) => `constant ${dtype}`),
    ...nodes.flatMap(({ operator, attributes }) => [
      operator,
      ...[...attributes.values()].flatMap((item) =>
        [item].flat(Infinity).flatMap((word) => (typeof word === "string" ? [`${operator} ${word}`, `* ${word}`] : [])),
      ),
    ]),
  ]);
  const combiners = ["add", "mul", "max", "min"];
  const choices = {
    constant: DTYPES,
    unary: Object.keys(UNARY_DOMAINS),
    binary: Object.keys(BINARY_DOMAINS),
    compare: ["equal", "notEqual", "less", "lessEqual"],
    cube: CUBE_PARTS,
    reduce: combiners,
    cumulate: combiners,
    scatter: [...combiners, "replace"],
    routine: Object.keys(ROUTINE_FLAGS),
    check: ["==", "!=", ">="],
    "*": ["axis", "floorDiv"],
  };
  const wanted = [
    ...[...Object.keys(READERS), "loop", "branch", "results"],
    ...Object.entries(choices).flatMap(([operator, names]) => names.map((name) => `${operator} ${name}`)),
  ];
  expect(wanted.filter((word) => !words.includes(word))).toEqual([]);
});
