import { expect, test } from "vitest";
import { type Attribute, isGraph, type SourceGraph, type SourceNode } from "../../src/graph/source.ts";
import { verifyGraph } from "../../src/graph/verify.ts";
import * as tk from "../../src/index.ts";
import { traceSource } from "../../src/tensor/trace.ts";
import { decodeTraced } from "../../src/tensor/traced/expand.ts";
import { Random } from "../random.ts";
import { refusal } from "../scratch.ts";

const varied = () =>
  traceSource(
    ({ x }) => {
      const [, rows] = tk.scan(
        (h, row) => [
          tk.cond(
            row.sum().less(0),
            () => h,
            () => h.add(row),
          ),
          h.sort(),
        ],
        tk.zeros([3]),
        x,
      );
      const chosen = rows
        .matmul(x.transpose())
        .pad([
          [1, 0],
          [0, 1],
        ])
        .maxPool1d(1, { stride: 2 });
      return { y: chosen.maskedSelect(chosen.greater(0)) };
    },
    { x: { shape: ["n", 3] } },
  );

test("names may be anything, and an output may have an input's", () => {
  const program = tk.trace(({ "%0": a, x }) => ({ x: a, "%0": x.add(a), same: a }), {
    "%0": { shape: ["batch size"] },
    x: { shape: ["batch size"] },
  });
  const results = program.runSync({ "%0": tk.tensor([1, 2]), x: tk.tensor([10, 20]) });
  expect(Object.values(results).map((result) => result.toArray())).toEqual([
    [1, 2],
    [11, 22],
    [1, 2],
  ]);
  expect(program.outputs[0].shape).toEqual(["batch size"]);
});

test("tracing again gives the same graph, whatever has been cached since", () => {
  expect(varied()).toEqual(varied());
});

test("sizes that a trace takes to be equal are checked when it runs", async () => {
  const program = tk.trace(({ a, b }) => ({ y: a.add(b) }), { a: { shape: ["n"] }, b: { shape: ["m"] } });
  expect(await refusal(() => program.runSync({ a: tk.zeros([2]), b: tk.zeros([3]) }))).toMatch(
    /^shape: add: cannot broadcast/,
  );
});

test("a damaged graph is refused, or else is still well formed", () => {
  const random = new Random(1);
  const source = varied();
  const junk: Attribute[] = [
    null,
    -1,
    7,
    0.5,
    2n,
    "add",
    "float64",
    [],
    [0, 0],
    [-3],
    ["axis", "x", 9],
    ["floorDiv", 1, -1],
    source,
  ];
  const damageNode = (node: SourceNode): SourceNode => {
    const [name, value] = random.pick([...node.attributes, ["none", null] as const]);
    const changed = isGraph(value) && random.chance(0.8) ? damage(value) : random.pick(junk);
    return random.pick([
      { ...node, attributes: new Map([...node.attributes, [name, changed]]) },
      { ...node, attributes: new Map([...node.attributes, [name, changed]]) },
      { ...node, inputs: random.pick([node.inputs.slice(1), [...node.inputs, "x"], node.inputs.map(() => "x")]) },
      { ...node, operator: random.pick(["constructor", "loop", "branch", "reduce", "constant"]) },
    ]);
  };
  const damage = (graph: SourceGraph): SourceGraph => {
    const position = random.bits() % graph.nodes.length;
    return { ...graph, nodes: graph.nodes.map((node, i) => (i === position ? damageNode(node) : node)) };
  };
  let refused = 0;
  for (let trial = 0; trial < 300; trial++) {
    try {
      verifyGraph(decodeTraced(damage(source)));
    } catch (error) {
      expect(error).toMatchObject({ code: "model" });
      refused++;
    }
  }
  expect(refused).toBeGreaterThan(150);
});
