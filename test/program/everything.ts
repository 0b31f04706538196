/** A traced program with nested loops, a branch, and every indexing and boolean operation. */

import * as tk from "../../src/index.ts";

function everything({ x, at }) {
  const [a, b] = [x.greater(0), x.less(3)];
  const nested = tk.loop({
    init: tk.tensor(0),
    over: { element: x },
    body: (total, { element }) => {
      const { state } = tk.loop({
        init: element,
        while: (y) => y.abs().less(8),
        count: 5,
        body: (y) => ({ state: y.mul(2) }),
      });
      return { state: total.add(state), emit: { doubled: state } };
    },
    collect: { doubled: { order: "reverse" } },
  });
  const source = tk.tensor([10, -20, 30]);
  return {
    total: nested.state,
    doubled: nested.outputs.doubled,
    branch: tk.cond(
      tk.all(a),
      () => x,
      () => x.neg(),
    ),
    selected: tk.indexSelect(x, 0, at),
    put: tk.indexPut(x, 0, at, source),
    gathered: tk.gather(x, 0, at),
    scattered: tk.scatter(x, 0, at, source),
    added: tk.scatterAdd(x, 0, at, source),
    greatest: tk.scatterMax(x, 0, at, source),
    least: tk.scatterMin(x, 0, at, source),
    logic: tk.stack([tk.logicalNot(a), tk.logicalAnd(a, b), tk.logicalOr(a, b), tk.logicalXor(a, b)]).astype("int32"),
    any: tk.any(tk.equal(x, 4)),
    where: tk.where(a, x, -Infinity),
    positions: tk.nonzero(a).reshape([-1]),
    masked: tk.maskedSelect(x, b),
  };
}

export const traceEverything = () => tk.trace(everything, { x: { shape: ["n"] }, at: { dtype: "int64", shape: [3] } });

export function runEverything(program) {
  const outputs = program.runSync({ x: tk.tensor([1, -3, 0, 4]), at: tk.tensor([0n, -1n, 0n]) });
  return Object.fromEntries(Object.entries(outputs).map(([name, output]) => [name, output.toArray()]));
}

/** Worked out from the definitions of the operations. */
export const EXPECTED = {
  total: 4,
  doubled: [8, 0, -12, 8],
  branch: [-1, 3, -0, -4],
  selected: [1, 4, 1],
  put: [30, -3, 0, -20],
  gathered: [1, 4, 1],
  scattered: [30, -3, 0, -20],
  added: [41, -3, 0, -16],
  greatest: [30, -3, 0, 4],
  least: [1, -3, 0, -20],
  logic: [
    [0, 1, 1, 0],
    [1, 0, 0, 0],
    [1, 1, 1, 1],
    [0, 1, 1, 1],
  ],
  any: true,
  where: [1, -Infinity, -Infinity, 4],
  positions: [0, 3],
  masked: [1, -3, 0],
};
