/** Graphs as text, for people. Equal graphs print alike. */

import { formatCondition } from "./condition.ts";
import { type Constant, isSealed } from "./constant.ts";
import { countOf, elementsOf, type Scalar } from "./data.ts";
import { formatType, type Graph, type Node, type Value } from "./graph.ts";
import { parameterPosition } from "./layer.ts";
import { LoopOutput, type Op, regionsOf } from "./primitives.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";

/** Enough to show a shape or a list of axes, and not a weight. */
const MAX_PRINTED_ELEMENTS = 8;

export function printGraph(graph: Graph): string {
  const numbers = new Map<Value, number>();
  const name = (value: Value): string => {
    if (!numbers.has(value)) numbers.set(value, numbers.size);
    return `%${numbers.get(value)}`;
  };
  const declare = (values: readonly Value[]): string =>
    values.map((value) => `${name(value)}: ${formatType(value)}`).join(", ");

  const printNode = ({ op, inputs, outputs }: Node, indent: string): string => {
    const results = outputs.length > 0 ? `${declare(outputs)} = ` : "";
    const operands = inputs.length > 0 ? `(${inputs.map(name).join(", ")})` : "";
    const regions = regionsOf(op).map((region) => printRegion(region, indent));
    const words = [`${nameOfOp(op)}${operands}`, attributesOf(op), regions.join(" else ")];
    return `${indent}${results}${words.filter((word) => word !== "").join(" ")}\n`;
  };
  const printRegion = ({ inputs, nodes, outputs }: Graph, indent: string): string => {
    const head = inputs.length > 0 ? `(${declare(inputs)}) ` : "";
    const body = nodes.map((node) => printNode(node, `${indent}  `)).join("");
    return `${head}{\n${body}${`${indent}  return ${outputs.map(name).join(", ")}`.trimEnd()}\n${indent}}`;
  };
  return `graph ${printRegion(graph, "")}\n`;
}

/** A primitive in one word: `exp`, `reduce.add`, `argsort`. */
export function nameOfOp(op: Op): string {
  if (op.kind === "unary" || op.kind === "binary" || op.kind === "compare") return op.fn;
  if (op.kind === "procedure") return op.procedure.name;
  if (op.kind === "routine") return op.routine.name;
  return "fn" in op ? `${op.kind}.${op.fn}` : op.kind;
}

/** What a primitive says beyond its name and the types of its results. */
export function attributesOf(op: Op): string {
  switch (op.kind) {
    case "constant":
      return formatElements(op.data);
    case "sizes":
      return sz.formatShape(op.values);
    case "reduce":
    case "transpose":
      return fields({ axes: op.axes });
    case "cumulate":
    case "concat":
    case "gather":
    case "scatter":
      return fields({ axis: op.axis });
    case "contract":
      return (
        fields({ left: op.left, right: op.right }) +
        (op.mayQuantize ? " mayQuantize" : "") +
        (op.mayRound ? " mayRound" : "")
      );
    case "slice":
      return fields({ starts: op.starts, steps: op.steps });
    case "window":
      return fields({ axis: op.axis, stride: op.stride, dilation: op.dilation });
    case "pad":
      return `${fields({ before: op.before, after: op.after })} value=${formatScalar(op.value)}`;
    case "loop": {
      const outputs = `outputs=[${op.outputs.map((output) => LoopOutput[output]).join(", ")}]`;
      return op.limit === undefined ? outputs : `${fields({ limit: op.limit })} ${outputs}`;
    }
    case "call":
      return `with ${op.weights.length} weights`;
    case "cube":
      return op.part;
    case "check":
      return `${formatCondition(op.condition)} ${JSON.stringify(op.message)}`;
    case "routine":
      return Object.entries(op.routine)
        .flatMap(([key, value]) => (key === "name" ? [] : `${key}=${value}`))
        .join(" ");
    case "procedure":
    case "iota":
    case "unary":
    case "binary":
    case "compare":
    case "select":
    case "cast":
    case "bitcast":
    case "broadcast":
    case "reshape":
    case "branch":
    case "layer":
    case "extent":
      return "";
  }
}

function fields(record: Readonly<Record<string, Size | readonly Size[]>>): string {
  const format = (value: Size | readonly Size[]): string =>
    typeof value === "number" || "key" in value ? sz.keyOf(value) : sz.formatShape(value);
  return Object.entries(record)
    .map(([key, value]) => `${key}=${format(value)}`)
    .join(" ");
}

function formatElements(data: Constant): string {
  const position = parameterPosition(data);
  if (position !== undefined) return `weight ${position} of the call`;
  if (isSealed(data) || countOf(data.shape) > MAX_PRINTED_ELEMENTS) return "[…]";
  return `[${Array.from<Scalar, string>(elementsOf(data), formatScalar).join(", ")}]`;
}

const formatScalar = (value: Scalar): string => (Object.is(value, -0) ? "-0" : String(value));
