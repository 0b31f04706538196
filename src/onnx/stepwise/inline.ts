/** Prepares a model to be cut into steps, which is easier where a name means one thing everywhere. */

import { TensorkilnError } from "../../error.ts";
import type { Constant } from "../../graph/constant.ts";
import {
  type Attribute,
  isGraph,
  isList,
  isReference,
  isTensor,
  type SourceGraph,
  type SourceNode,
} from "../../graph/source.ts";
import { findFunction } from "../functions.ts";
import { liveNodes } from "../topological-order.ts";

/** What the names and the references to attributes mean in one place. */
interface Scope {
  readonly names: Map<string, string>;
  readonly outer?: Scope;
  readonly referent?: (name: string) => Attribute | undefined;
}

/** The nodes and constants that have been written into one graph. */
interface Body {
  readonly nodes: SourceNode[];
  readonly constants: Map<string, Constant>;
}

/** The same model with no functions, no dead nodes, no `Constant` nodes that hold a tensor, and no name defined twice. */
export function inlined(model: SourceGraph): SourceGraph {
  const used = new Set<string>();
  const define = (scope: Scope, name: string): string => {
    if (name === "") return name;
    let unique = name;
    while (used.has(unique)) unique += `#${used.size}`;
    used.add(unique);
    scope.names.set(name, unique);
    return unique;
  };
  const lookUp = (scope: Scope | undefined, name: string): string => {
    if (scope) return name === "" ? name : (scope.names.get(name) ?? lookUp(scope.outer, name));
    throw new TensorkilnError("model", `nothing in the model defines "${name}"`);
  };
  const resolve = (attribute: Attribute, scope: Scope): Attribute | undefined => {
    if (isReference(attribute)) return scope.referent?.(attribute.reference);
    if (isGraph(attribute)) return copy(attribute, scope);
    return isList(attribute) && attribute.some(isGraph)
      ? attribute.map((item) => resolve(item, scope) ?? null)
      : attribute;
  };

  /** Gives the names of the graph's outputs. */
  function write(graph: SourceGraph, scope: Scope, body: Body): string[] {
    for (const [name, data] of graph.constants)
      if (!scope.names.has(name)) body.constants.set(define(scope, name), data);
    for (const node of liveNodes(graph)) {
      const inputs = node.inputs.map((name) => lookUp(scope, name));
      const callee = findFunction(model, node);
      if (callee) {
        const names = new Map(callee.body.inputs.map(({ name }, i) => [name, inputs[i] ?? ""]));
        const referent = (name: string): Attribute | undefined =>
          resolve(node.attributes.get(name) ?? null, scope) ?? resolve(callee.defaults.get(name) ?? null, scope);
        const results = write(callee.body, { names, referent }, body);
        for (const [i, name] of results.slice(0, node.outputs.length).entries()) scope.names.set(node.outputs[i], name);
        continue;
      }
      const attributes = new Map([...node.attributes].map(([name, given]) => [name, resolve(given, scope) ?? null]));
      for (const [name, attribute] of attributes) if (attribute === null) attributes.delete(name);
      const outputs = node.outputs.map((name) => define(scope, name));
      const value = node.domain === "" && node.operator === "Constant" ? (attributes.get("value") ?? null) : null;
      if (isTensor(value)) body.constants.set(outputs[0], value);
      else body.nodes.push({ ...node, inputs, outputs, attributes });
    }
    return graph.outputs.map(({ name }) => lookUp(scope, name));
  }

  function copy(graph: SourceGraph, outer: Scope | undefined): SourceGraph {
    const scope: Scope = { names: new Map(), outer, referent: outer?.referent };
    const body: Body = { nodes: [], constants: new Map() };
    // Old exporters list a nested graph's weights among its inputs.
    const inputs = graph.inputs.flatMap((input) =>
      graph.constants.has(input.name) ? [] : { ...input, name: define(scope, input.name) },
    );
    const outputs = write(graph, scope, body).map((name, i) => ({ ...graph.outputs[i], name }));
    return { ...body, inputs, outputs, functions: [] };
  }

  return copy(model, undefined);
}
