/** Operators that left the standard before they were part of it. Models of 2017 and 2018 have them. */

import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OperatorTable } from "../node.ts";
import { SLICING } from "./slicing.ts";

export const RETIRED: OperatorTable = {
  Affine: (n) => ops.add(n.g, ops.mul(n.g, n.input(0), n.float("alpha", 1)), n.float("beta", 0)),
  Crop: (n) => {
    const [x, border, scale] = [n.input(0, 4), n.ints("border") ?? [], n.ints("scale")];
    if (border.length !== 4) n.fail("its border must have four entries");
    const [left, top, right, bottom] = border;
    const rows = ops.narrow(n.g, x, 2, top, scale?.[0] ?? sz.sub(x.shape[2], top + bottom));
    return ops.narrow(n.g, rows, 3, left, scale?.[1] ?? sz.sub(x.shape[3], left + right));
  },
  DynamicSlice: SLICING.Slice,
  ImageScaler: (n) => {
    const [scaled, bias] = [ops.mul(n.g, n.input(0, 4), n.float("scale", 1)), n.vector("bias")];
    return bias ? ops.add(n.g, scaled, n.g.cast(ops.unsqueeze(n.g, bias, [1, 2]), scaled.dtype)) : scaled;
  },
  ParametricSoftplus: (n) =>
    ops.mul(n.g, ops.softplus(n.g, ops.mul(n.g, n.input(0), n.float("beta"))), n.float("alpha")),
  Scale: (n) => ops.mul(n.g, n.input(0), n.float("scale", 1)),
  ScaledTanh: (n) => ops.mul(n.g, n.g.unary("tanh", ops.mul(n.g, n.input(0), n.float("beta"))), n.float("alpha")),
};
