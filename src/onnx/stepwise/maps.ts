/** The operators of `ai.onnx.ml` that make and take maps. */

import { unsealed } from "../../graph/constant.ts";
import { countOf, elementsOf, fromElements, type Scalar, type TensorData } from "../../graph/data.ts";
import type { HostNode, HostOperatorTable } from "./host-operator.ts";
import { numberIn } from "./text.ts";
import { HostList, type HostMap, narrowed, reshaped } from "./values.ts";

function mapIn(n: HostNode): HostMap {
  const [map] = n.operands;
  return map !== undefined && "keys" in map ? map : n.fail("its input is no map");
}

const keysIn = (n: HostNode, name: string): TensorData => unsealed(n.tensor(name) ?? n.missing(name));

/** One row, with the value of each of `keys` or else `blank`. */
function rowOf(map: HostMap, keys: Iterable<Scalar>, blank: Scalar): Scalar[] {
  const values = elementsOf(map.values);
  const entries = new Map(Array.from<Scalar, [Scalar, Scalar]>(elementsOf(map.keys), (key, i) => [key, values[i]]));
  return Array.from(keys, (key) => entries.get(key) ?? blank);
}

function castMap(n: HostNode): TensorData {
  const { strings } = n.run;
  const [given, target] = [mapIn(n), n.choice("cast_to", "TO_FLOAT", "TO_INT64", "TO_STRING")];
  const [dtype, texts] = [target === "TO_FLOAT" ? "float32" : "int64", given.values.dtype === "int64"] as const;
  const elements = [...elementsOf(given.values)];
  const convert = (): Scalar[] => {
    if (target === "TO_STRING") return texts ? elements : elements.map((x) => strings.numberOf(Number(x).toFixed(6)));
    return (texts ? strings.decode(given.values) : elements.map(String)).map((text) => numberIn(n, text, dtype));
  };
  const map = { ...given, values: fromElements(dtype, given.values.shape, convert()) };
  const isDense = n.choice("map_form", "DENSE", "SPARSE") === "DENSE";
  if (!isDense) n.run.afford(64 * n.positive("max_map", 1));
  const keys = isDense
    ? elementsOf(map.keys).toSorted()
    : BigInt64Array.from({ length: n.int("max_map", 1) }, (_, i) => BigInt(i));
  return fromElements(dtype, [1, keys.length], rowOf(map, keys, target === "TO_STRING" ? strings.numberOf("0.f") : 0));
}

export const MAPS: HostOperatorTable = {
  CastMap: (n) => [castMap(n)],
  DictVectorizer: (n) => {
    const [map, keys] = [mapIn(n), elementsOf(keysIn(n, "int64_vocabulary"))];
    return [fromElements(map.values.dtype, [1, keys.length], rowOf(map, keys, 0))];
  },
  *ZipMap(n) {
    const [x, keys] = [n.input(0), keysIn(n, "classlabels_int64s")];
    const width = countOf(keys.shape);
    if (x.shape.length > 2 || x.shape.at(-1) !== width)
      n.fail(`it has ${width} labels for the shape [${x.shape.join(", ")}]`, "shape");
    const [all, maps]: [TensorData, HostMap[]] = [reshaped(x, [countOf(x.shape)]), []];
    for (let start = 0; start < all.shape[0]; start += width) {
      maps.push({ keys, values: narrowed(all, 0, start, width) });
      yield;
    }
    return [new HostList(maps)];
  },
};
