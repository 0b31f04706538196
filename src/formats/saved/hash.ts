/** The structural hash of a source graph. */

import { sha256 } from "#host/formats/sha256";
import { type Constant, unsealed } from "../../graph/constant.ts";
import type { TensorData } from "../../graph/data.ts";
import { type Attribute, isGraph, isList, isTensor, type SourceGraph, type SourceValue } from "../../graph/source.ts";
import { numberToJson } from "../json-tensor.ts";
import type { Tree } from "./document.ts";

/** What a name stands for: the position of its definition, or the contents of a constant. */
type Meaning = (name: string) => Tree;

/**
 * SHA-256, in hexadecimal, of the program's interface, operations and weights. The names of inner values, the labels
 * of nodes, and the order of attributes and of constants do not count.
 */
export function hashOf(source: SourceGraph): string {
  const digests = new Map<TensorData, Tree>();
  let definitions = 0;

  const tensor = (constant: Constant): Tree => {
    const data = unsealed(constant);
    const digest = digests.get(data) ?? { tensor: [data.dtype, data.shape, sha256([data.bytes])] };
    digests.set(data, digest);
    return digest;
  };
  const attribute = (item: Attribute, scope: Meaning): Tree => {
    if (typeof item === "number") return { number: numberToJson(item) };
    if (typeof item === "bigint") return { bigint: String(item) };
    if (typeof item !== "object" || item === null) return item;
    if (isList(item)) return item.map((element) => attribute(element, scope));
    if (isTensor(item)) return tensor(item);
    return isGraph(item) ? { graph: graph(item, scope) } : { reference: item.reference };
  };
  const attributes = (items: ReadonlyMap<string, Attribute>, scope: Meaning): Tree =>
    [...items].sort(([a], [b]) => (a < b ? -1 : 1)).map(([name, item]) => [name, attribute(item, scope)]);

  const graph = ({ inputs, outputs, constants, nodes, functions }: SourceGraph, outer: Meaning): Tree => {
    const meanings = new Map([...constants].map(([name, data]) => [name, tensor(data)]));
    const scope: Meaning = (name) => meanings.get(name) ?? outer(name);
    const define = (name: string): Tree => {
      if (name !== "") meanings.set(name, definitions++);
      return scope(name);
    };
    return [
      inputs.map((input) => [define(input.name), typeOf(input)]),
      nodes.map((node) => [
        node.domain,
        node.operator,
        node.version,
        node.inputs.map(scope),
        attributes(node.attributes, scope),
        node.outputs.map(define),
      ]),
      outputs.map((output) => [scope(output.name), typeOf(output)]),
      functions.map(({ domain, operator, defaults, body }) => [
        domain,
        operator,
        attributes(defaults, itself),
        graph(body, itself),
      ]),
    ];
  };

  const names = [source.inputs, source.outputs].map((values) => values.map(({ name }) => name));
  return sha256(JSON.stringify([names, graph(source, itself)]));
}

const itself: Meaning = (name) => name;

const typeOf = ({ dtype, shape, foreign }: SourceValue): Tree => [dtype ?? foreign ?? null, shape ?? null];
