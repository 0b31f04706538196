/** `tensorkiln compare`: runs a model on two devices, and finds the first node where they part. */

import { requestDevice, resolveThreads } from "../devices/devices.ts";
import { TensorkilnError } from "../error.ts";
import { elementsOf, fetchDataSync, fromElements, type Scalar, type TensorData } from "../graph/data.ts";
import { isFloat } from "../graph/dtype.ts";
import { formatType } from "../graph/graph.ts";
import { allGraphs, nestedGraphs, type SourceGraph, type SourceNode, type SourceValue } from "../graph/source.ts";
import { modelOf } from "../program/describe.ts";
import { isHandle, type Operand } from "../program/operands.ts";
import { readSource } from "../program/read.ts";
import { Runner } from "../program/runner.ts";
import type { Device } from "../runtime/device.ts";
import { atOnce } from "../stages.ts";
import { operandToJson } from "./host-values.ts";
import { type Report, section, table } from "./report.ts";
import { argumentsToJson, describeArguments, type Setup, sampleArguments, trying } from "./setup.ts";

interface CompareOptions extends Setup {
  readonly against: string;
  readonly tolerance: number;
}

interface Difference {
  readonly name: string;
  /** The greatest gap between two elements, as a share of the greatest element. Infinite where exactness was due. */
  readonly error: number;
  readonly detail: string;
}

/** So that both devices draw the same random numbers. */
const SEED = 0;

function differenceOf(a: TensorData, b: TensorData): Omit<Difference, "name"> {
  if (formatType(a) !== formatType(b)) return { error: Infinity, detail: `${formatType(a)} against ${formatType(b)}` };
  const [xs, ys]: ArrayLike<Scalar>[] = [elementsOf(a), elementsOf(b)];
  let [scale, worst, at] = [0, 0, -1];
  for (let i = 0; i < xs.length; i++) {
    const [x, y] = [Number(xs[i]), Number(ys[i])];
    if (Number.isFinite(y)) scale = Math.max(scale, Math.abs(y));
    if (xs[i] === ys[i] || (Number.isNaN(x) && Number.isNaN(y))) continue;
    const gap = isFloat(a.dtype) && !Number.isNaN(x - y) ? Math.abs(x - y) : Infinity;
    if (gap > worst) [worst, at] = [gap, i];
  }
  return at < 0
    ? { error: 0, detail: "equal" }
    : { error: worst / scale, detail: `${xs[at]} against ${ys[at]} at position ${at}` };
}

function differenceOfOperands(a: Operand, b: Operand): Omit<Difference, "name"> {
  if (isHandle(a) && isHandle(b)) return differenceOf(fetchDataSync(a), fetchDataSync(b));
  const numbers: number[][] = [[], []];
  // Sequences and maps must be alike but for the last bits of their numbers.
  const [first, second] = [a, b].map((operand, i) =>
    JSON.stringify(operandToJson(operand), (_, value) =>
      typeof value === "number" ? void numbers[i].push(value) : value,
    ),
  );
  if (first !== second) return { error: Infinity, detail: "other contents" };
  const [xs, ys] = numbers.map((each) => fromElements("float64", [each.length], each));
  return differenceOf(xs, ys);
}

const namesReadBy = (node: SourceNode): string[] => [
  ...node.inputs,
  ...nestedGraphs(node)
    .flatMap(allGraphs)
    .flatMap(({ nodes, outputs }) => [...nodes.flatMap(({ inputs }) => inputs), ...outputs.map(({ name }) => name)]),
];

/** The first `count` nodes, giving all that the rest of the model takes from them. What else they compute can still fuse. */
function prefixOf(graph: SourceGraph, count: number): SourceGraph {
  const wanted = new Set([...graph.nodes.slice(count).flatMap(namesReadBy), ...graph.outputs.map(({ name }) => name)]);
  const nodes = graph.nodes.slice(0, count);
  const names = nodes.flatMap(({ outputs }) => outputs).filter((name) => name !== "" && wanted.has(name));
  return { ...graph, nodes, outputs: names.map((name): SourceValue => ({ name, dtype: undefined, shape: undefined })) };
}

export async function compare(model: string, options: CompareOptions): Promise<Report> {
  const devices = [await requestDevice(options.device), await requestDevice(options.against)];
  const names = devices.map(({ name }) => name);
  if (names[0] === names[1])
    throw new TensorkilnError("argument", `both devices are ${names[0]}; name another with --against`);
  const graph = await readSource(model);
  const args = await sampleArguments(graph.inputs, options);

  const run = async (part: SourceGraph, device: Device): Promise<Operand[]> => {
    const runner = new Runner(atOnce(modelOf(part, false)), device, resolveThreads(options.threads), undefined, SEED);
    return trying(graph.inputs, args, () => runner.runToHost(args)).finally(() => runner.dispose());
  };
  const differencesIn = async (part: SourceGraph): Promise<Difference[]> => {
    if (part.outputs.length === 0) return [];
    const [ours, theirs] = [await run(part, devices[0]), await run(part, devices[1])];
    return part.outputs.map(({ name }, i) => ({ name, ...differenceOfOperands(ours[i], theirs[i]) }));
  };
  const isLarge = ({ error }: Difference): boolean => error > options.tolerance;

  const outputs = await differencesIn(graph);
  let value = outputs.find(isLarge);
  // Bisection: the first `good` nodes agree, and the first `bad` do not.
  let [good, bad] = [0, graph.nodes.length];
  while (value && bad - good > 1) {
    const middle = (good + bad) >> 1;
    const found = (await differencesIn(prefixOf(graph, middle))).find(isLarge);
    if (found) [bad, value] = [middle, found];
    else good = middle;
  }
  const node = value && graph.nodes[bad - 1];
  const first = node ? { position: bad - 1, operator: node.operator, node: node.label, value } : null;

  const row = ({ name, error, detail }: Difference): string[] => [name, error.toExponential(1), detail];
  const verdict = first?.value
    ? section(
        `They first differ at node ${first.position}, ${first.operator}${first.node && ` "${first.node}"`}`,
        table([row(first.value)]),
      )
    : `They agree to ${options.tolerance}.`;
  return {
    isFailure: value !== undefined,
    json: () => ({ devices: names, inputs: argumentsToJson(graph.inputs, args), outputs, first }),
    text: () =>
      [
        section("Inputs", describeArguments(graph.inputs, args)),
        section(`Outputs, on ${names[0]} against ${names[1]}`, table(outputs.map(row))),
        verdict,
      ].join("\n\n"),
  };
}
