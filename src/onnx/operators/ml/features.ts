/** The operators that prepare features. Strings have become integers by now: see `stepwise/strings.ts`. */

import { unsealed } from "../../../graph/constant.ts";
import { elementsOf } from "../../../graph/data.ts";
import { isFloat } from "../../../graph/dtype.ts";
import type { Value } from "../../../graph/graph.ts";
import * as sz from "../../../graph/size.ts";
import * as ops from "../../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../../node.ts";
import { fromStart } from "../indexing.ts";
import { positionsAmong } from "../lookup.ts";

/** The position of each element of the input among the keys in the first of these attributes that the node has, or -1. */
function lookUp(n: OnnxNode, ...names: string[]): Value {
  const { g } = n;
  const keys = elementsOf(unsealed(names.map((name) => n.tensor(name)).find(Boolean) ?? n.missing(names[0])));
  const x = n.input(0);
  if (!(keys instanceof Float32Array || keys instanceof Float64Array))
    return positionsAmong(g, Array.from<number | bigint, bigint>(keys, BigInt), x);
  // As `orderKeys` has them, so that the two zeros match, and any two NaNs.
  const magnitudes = new BigInt64Array(Float64Array.from(keys, Math.abs).buffer);
  const ordered = Array.from(keys, (key, i) =>
    Number.isNaN(key) ? 2n ** 63n - 1n : key < 0 ? -magnitudes[i] : magnitudes[i],
  );
  return positionsAmong(g, ordered, ops.orderKeys(g, g.cast(x, "float64")));
}

function labelEncoder(n: OnnxNode): Value {
  const { g } = n;
  const values =
    ["values_tensor", "values_int64s", "values_floats"].map((name) => n.vector(name)).find(Boolean) ??
    n.missing("values_tensor");
  const given = n.attribute(isFloat(values.dtype) ? "default_float" : "default_int64") as number | bigint | undefined;
  const fallback =
    n.vector("default_tensor") ??
    g.full(
      values.dtype,
      [1],
      ["number", "bigint"].includes(typeof given) ? (given as number) : isFloat(values.dtype) ? -0 : -1,
    );
  // The position -1 is that of the last.
  return ops.take(
    g,
    ops.concat(g, [values, fallback], 0),
    0,
    lookUp(n, "keys_tensor", "keys_int64s", "keys_floats"),
    n.name,
  );
}

function oneHotEncoder(n: OnnxNode): Value {
  const { g } = n;
  const found = lookUp(n, "cats_int64s");
  const assertion = { code: "index", problem: "a value is none of the categories" } as const;
  const checked = n.flag("zeros", true) ? found : ops.failWhere(g, ops.less(g, found, 0), found, n.name, assertion);
  return g.cast(
    ops.equal(g, ops.unsqueeze(g, checked, -1), g.iota("int32", n.vector("cats_int64s")?.shape[0] ?? 0)),
    "float32",
  );
}

function imputer(n: OnnxNode): Value {
  const [{ g }, x] = [n, n.input(0)];
  const [values, replaced] = isFloat(x.dtype)
    ? ["imputed_value_floats", n.float("replaced_value_float", 0)]
    : ["imputed_value_int64s", n.int("replaced_value_int64", 0)];
  const isMissing = Number.isNaN(replaced) ? ops.isNan(g, x) : ops.equal(g, x, replaced);
  return ops.where(g, isMissing, g.cast(n.vector(values) ?? n.missing(values), x.dtype), x);
}

/** A row whose norm is 0 stays as it is. */
function normalizer(n: OnnxNode): Value {
  const { g } = n;
  const x = g.cast(n.input(0, 1, 2), "float32");
  const kind = n.choice("norm", "MAX", "L1", "L2");
  const sumOf = (terms: Value): Value => ops.sum(g, terms, -1, { keepdims: true });
  const norm =
    kind === "MAX"
      ? ops.max(g, x, -1, { keepdims: true })
      : kind === "L1"
        ? sumOf(g.unary("abs", x))
        : g.unary("sqrt", sumOf(ops.square(g, x)));
  return ops.div(g, x, ops.where(g, ops.equal(g, norm, 0), 1, norm));
}

/** Each input is cut or padded to its stated width. */
function featureVectorizer(n: OnnxNode): Value {
  const { g } = n;
  const widths = n.elements("inputdimensions");
  const parts = n.inputs().map((x, i) => {
    const rows = g.reshape(
      g.cast(x, "float32"),
      x.shape.length < 2 ? [1, sz.product(x.shape)] : [x.shape[0], sz.product(x.shape.slice(1))],
    );
    return ops.pad(g, rows, [
      [0, 0],
      [0, sz.sub(widths[i] ?? n.fail("inputdimensions is too short"), rows.shape[1])],
    ]);
  });
  return ops.concat(g, parts, 1);
}

export const FEATURES: OperatorTable = {
  ArrayFeatureExtractor: (n) => {
    const x = n.batched(0, 1);
    const indices = fromStart(n, "an index", ops.flatten(n.g, n.input(1)));
    return ops.indexSelect(n.g, x.shape.length === 1 ? ops.unsqueeze(n.g, x, 0) : x, -1, indices, n.name);
  },
  Binarizer: (n) => {
    const x = n.input(0);
    return n.g.cast(ops.less(n.g, n.float("threshold", 0), isFloat(x.dtype) ? x : n.g.cast(x, "float32")), x.dtype);
  },
  // Every valid one has become a `LabelEncoder`.
  CategoryMapper: (n) => n.missing("cats_strings"),
  FeatureVectorizer: featureVectorizer,
  Imputer: imputer,
  LabelEncoder: labelEncoder,
  Normalizer: normalizer,
  OneHotEncoder: oneHotEncoder,
  Scaler: (n) => {
    const { g } = n;
    const x = n.input(0).dtype === "float64" ? n.input(0) : g.cast(n.input(0), "float32");
    const [offset, scale] = ["offset", "scale"]
      .map((name) => n.vector(name))
      .map((given) => given && g.cast(given, x.dtype));
    return g.cast(ops.mul(g, ops.sub(g, x, offset ?? 0), scale ?? 1), "float32");
  },
};
