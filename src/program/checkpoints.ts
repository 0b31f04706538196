/** Trees of tensors, such as parameters with an optimiser's state, in safetensors files. Each tensor is named by its path. */

import { TensorkilnError } from "../error.ts";
import type { Resource } from "../formats/resource.ts";
import { formatType } from "../graph/graph.ts";
import { type Tensor, typeOf } from "../tensor/tensor.ts";
import { flatten } from "../tensor/trees/flatten.ts";
import type { Structure } from "../tensor/trees/structure.ts";
import { loadSafetensors, type SafetensorsOptions, saveSafetensors } from "./tensor-files.ts";

const ROOT = "tree";

function takenApart<Tree>(operation: string, tree: Tree): [names: string[], Tensor[], Structure<Tree>] {
  const [tensors, structure] = flatten(operation, ROOT, tree);
  const names: string[] = [];
  for (const { part, path } of structure.visits())
    if (part.kind === "tensor") names[part.index] ??= path.replace(/^tree\.?(?=.)/, "");
  const twice = names.find((name, i) => names.indexOf(name) !== i);
  if (twice === undefined) return [names, tensors, structure];
  throw new TensorkilnError("argument", `${operation}: two tensors have the path ${twice}`);
}

/** Saves the tensors of a tree, and nothing else that it holds. If that fails, a file that was already there is unchanged. */
export async function saveCheckpoint(path: string | URL, tree: unknown, options?: SafetensorsOptions): Promise<void> {
  const [names, tensors] = takenApart("saveCheckpoint", tree);
  await saveSafetensors(path, Object.fromEntries(names.map((name, i) => [name, tensors[i]])), options);
}

/** A copy of `like` with the file's tensors in the place of its own. They must have the same paths, dtypes and shapes. */
export async function loadCheckpoint<Tree>(file: Resource, like: Tree): Promise<Tree> {
  const [names, tensors, structure] = takenApart("loadCheckpoint", like);
  const saved = new Map(Object.entries(await loadSafetensors(file, { device: tensors[0]?.device })));
  const refuse = (problem: string): never => {
    throw new TensorkilnError("shape", `loadCheckpoint: ${problem}`);
  };
  for (const name of saved.keys()) if (!names.includes(name)) refuse(`the tree has no place for the file's ${name}`);
  const loaded = names.map((name, i) => {
    const found = saved.get(name) ?? refuse(`the file has no ${name}`);
    const [given, wanted] = [found, tensors[i]].map((tensor) => formatType(typeOf("loadCheckpoint", tensor)));
    return given === wanted ? found : refuse(`${name} is ${given} in the file, and ${wanted} in the tree`);
  });
  return structure.fill(loaded);
}
