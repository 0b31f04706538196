/** `tensorkiln inspect`. It reads a model without compiling it, so it works on one that cannot run. */

import { counted, formatBytes } from "../formats/quantities.ts";
import { formatDeclared } from "../formats/source-text.ts";
import { countOf } from "../graph/data.ts";
import { bytesOf, DTYPES } from "../graph/dtype.ts";
import { allGraphs, isTensor, type SourceValue } from "../graph/source.ts";
import { findUnsupported } from "../onnx/support.ts";
import { readSource } from "../program/read.ts";
import { type Report, section, table } from "./report.ts";

const valueToJson = ({ name, dtype, shape, foreign }: SourceValue): unknown => ({
  name,
  dtype: dtype ?? null,
  shape: shape ?? null,
  type: foreign,
});

export async function inspect(model: string): Promise<Report> {
  const source = await readSource(model);
  const graphs = allGraphs(source);
  const nodes = graphs.flatMap((graph) => graph.nodes);

  const counts = new Map<string, number>();
  for (const { domain, operator } of nodes) {
    const name = domain === "" ? operator : `${domain}.${operator}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const operators = [...counts].sort(([a, m], [b, n]) => n - m || (a < b ? -1 : 1));
  const opsets = new Map(nodes.map(({ domain, version }) => [domain || "ai.onnx", version]));

  const tensors = [
    ...graphs.flatMap((graph) => [...graph.constants.values()]),
    ...nodes.flatMap((node) => [...node.attributes.values()].filter(isTensor)),
  ];
  const weights = DTYPES.flatMap((dtype) => {
    const alike = tensors.filter((tensor) => tensor.dtype === dtype);
    const elements = alike.reduce((sum, { shape }) => sum + countOf(shape), 0);
    return alike.length === 0 ? [] : { dtype, tensors: alike.length, elements, bytes: elements * bytesOf(dtype) };
  });
  const unsupported = findUnsupported(source).map(({ words }) => words);

  const { inputs, outputs } = source;
  const declared = (values: readonly SourceValue[]): string =>
    table(values.map((value) => [value.name, formatDeclared(value)]));
  const weightRows = weights.map((row) => [
    row.dtype,
    counted(row.tensors, "tensor"),
    counted(row.elements, "element"),
    formatBytes(row.bytes),
  ]);
  const versions = [...opsets].map(([domain, version]) => `${domain} ${version}`).join(", ");
  return {
    json: () => ({
      inputs: inputs.map(valueToJson),
      outputs: outputs.map(valueToJson),
      opsets: Object.fromEntries(opsets),
      operators: Object.fromEntries(operators),
      weights,
      unsupported,
    }),
    text: () =>
      [
        section("Inputs", declared(inputs)),
        section("Outputs", declared(outputs)),
        section(
          `Operators (${versions || "no nodes"})`,
          table(
            operators.map(([name, count]) => [name, String(count)]),
            [1],
          ),
        ),
        section("Weights", table(weightRows, [1, 2, 3])),
        section("Unsupported", unsupported.join("\n")),
      ].join("\n\n"),
  };
}
