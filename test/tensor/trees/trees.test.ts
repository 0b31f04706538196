import { describe, expect, test, vi } from "vitest";
import * as tk from "../../../src/index.ts";
import { refusal } from "../../scratch.ts";

class Linear {
  eps = 0.5;
  activation = tk.relu;
  constructor(public w: tk.Tensor) {}
  forward(x: tk.Tensor) {
    return this.activation(x.mul(this.w)).add(this.eps);
  }
}

class Stack extends Array<Linear> {
  forward(x: tk.Tensor) {
    return this.reduce((y, layer) => layer.forward(y), x);
  }
}

// biome-ignore lint/suspicious/noExplicitAny: the tests reach into trees of every shape.
type Tree = any;

const t = tk.tensor;
const SECRET = Symbol("secret");

/** Ways to hold one tensor, and to get it back. */
const HOLDERS: Record<string, [hold: (w: tk.Tensor) => Tree, get: (tree: Tree) => tk.Tensor]> = {
  "an instance": [(w) => new Linear(w), (tree) => tree.w],
  "a Map": [(w) => new Map([["w", w]]), (tree) => tree.get("w")],
  "a Set": [(w) => new Set([w]), (tree) => [...tree][0]],
  "a subclass of Array": [(w) => Stack.of(new Linear(w)), (tree) => tree[0].w],
  "a symbol": [(w) => ({ [SECRET]: w }), (tree) => tree[SECRET]],
  "a hidden field": [(w) => Object.defineProperty(new Linear(t(0)), "v", { value: w }), (tree) => tree.v],
  "a field of an array": [(w) => Object.assign([], { w }), (tree) => tree.w],
  "a frozen instance": [(w) => Object.freeze(new Linear(w)), (tree) => tree.w],
  "a cycle": [
    (w) => {
      const parent: Tree = new Linear(w);
      parent.child = new (class Child {
        parent = parent;
      })();
      return parent;
    },
    (tree) => tree.child.parent.w,
  ],
};

describe.each(Object.entries(HOLDERS))("%s is a tree", (_, [hold, get]) => {
  const loss = (tree: unknown) => get(tree).square().sum();
  const tree = hold(t(3));
  const like = (w: tk.Tensor) => tk.mapTensors((x) => (x === get(tree) ? w : x.broadcastTo(w.shape)), tree);

  test("under jit", () => {
    const body = vi.fn(loss);
    const f = tk.jit(body);
    expect([f(tree).item(), f(like(t(4))).item(), body.mock.calls.length]).toEqual([9, 16, 1]);
    const result = tk.jit(hold)(t(5));
    expect([get(result).item(), result.constructor]).toEqual([5, tree.constructor]);
  });

  test("under grad, vjp, jvp and vmap", () => {
    expect(get(tk.grad(loss)(tree)).item()).toBe(6);
    expect(get(tk.vjp(loss, tree)[1](t(2))[0]).item()).toBe(12);
    expect(tk.jvp(loss, [tree], [like(t(2))])[1].item()).toBe(12);
    expect(
      tk
        .vmap(loss)(like(t([1, 2])))
        .toArray(),
    ).toEqual([1, 4]);
  });

  test("in loops, branches and optimisers", () => {
    const doubled = (state: unknown) => tk.mapTensors((x) => x.mul(2), state);
    expect(get(tk.loop({ init: tree, count: 3, body: (s) => ({ state: doubled(s) }) }).state).item()).toBe(24);
    const chosen = tk.cond(
      t(false),
      () => tree,
      () => doubled(tree),
    );
    expect(get(chosen).item()).toBe(6);
    const sgd = tk.sgd({ learningRate: 0.25 });
    expect(get(sgd.update(tree, tk.grad(loss)(tree), sgd.init(tree))[0]).item()).toBe(1.5);
  });
});

test("a model of instances trains under jit, with one trace, and keeps its settings", () => {
  const loss = vi.fn((model: Stack) => model.forward(t(1)).sub(10).square());
  const adam = tk.adamW({ learningRate: 0.1 });
  const step = tk.jit((m: Stack, s: tk.OptimizerState) => adam.update(m, tk.grad(loss)(m), s), { donate: [0, 1] });
  let model = Stack.of(new Linear(t(1)), new Linear(t(2))) as Stack;
  let state = adam.init(model);
  for (let i = 0; i < 200; i++) [model, state] = step(model, state);
  expect(model.forward(t(1)).item()).toBeCloseTo(10, 1);
  expect([model[1].eps, loss.mock.calls.length]).toEqual([0.5, 1]);
});

test("jit sees what has changed in an instance", () => {
  class Settings {
    scale = 2;
  }
  const [layer, settings] = [new Linear(t(1)), new Settings()];
  const f = tk.jit((l: Linear, { scale }: Settings) => l.forward(t(1)).mul(scale));
  const results = [() => 0, () => (layer.w = t(2)), () => (layer.eps = 1), () => (settings.scale = 10)].map(
    (change) => {
      change();
      return f(layer, settings).item();
    },
  );
  expect(results).toEqual([3, 5, 6, 30]);
});

test("jit keeps the order of fields, and the static values of the call that traces", () => {
  const [a, b] = [t(1), t(2)];
  const joined = tk.jit((fields: object) => tk.stack(Object.values(fields)));
  expect([joined({ a, b }).toArray(), joined({ b, a }).toArray()]).toEqual([
    [1, 2],
    [2, 1],
  ]);
  const scaled = tk.jit((x: tk.Tensor, by: Float32Array) => x.sum().mul(by).mul(x.shape[0]));
  const by = Float32Array.of(2);
  scaled(tk.ones([2]), by);
  by.fill(100);
  expect(scaled(tk.ones([3]), Float32Array.of(2)).item()).toBe(18);
});

test("programs, sizes and the platform's objects are static", () => {
  const program = tk.trace(({ x }) => ({ y: x.mul(2) }), { x: { shape: [] } });
  const f = tk.jit((p: tk.Program, x: tk.Tensor, n: tk.SymbolicSize, url: URL) =>
    p.call({ x }).y.add(n).add(url.host.length),
  );
  expect(f(program, t(1), tk.ones([3]).size(0), new URL("https://four")).item()).toBe(9);
});

test("an instance that is there twice is tied, and a tensor that is there twice is two leaves", () => {
  const layer = new Linear(t(3));
  const loss = ([a, b]: { w: tk.Tensor }[]) => a.w.mul(b.w);
  const sgd = tk.sgd({ learningRate: 0.25 });
  const [first, second] = tk.jit((m: Linear[]) => sgd.update(m, tk.grad(loss)(m), sgd.init(m))[0])([layer, layer]);
  expect([first.w.item(), first === second]).toEqual([1.5, true]);
  const { w } = layer;
  expect(
    tk
      .grad(loss)([{ w }, { w }])
      .map(({ w }) => w.item()),
  ).toEqual([3, 3]);
  const partials = tk.grad((a: Linear, b: Linear) => loss([a, b]), { argnums: [0, 1] })(layer, layer);
  expect(partials.map(({ w }) => w.item())).toEqual([3, 3]);
});

test("inAxes names the fields of an instance that hold tensors", () => {
  const f = tk.vmap((layer: Linear, x: tk.Tensor) => layer.forward(x), { inAxes: [{ w: 0 }, null] });
  expect(f(new Linear(t([1, 2])), t(2)).toArray()).toEqual([2.5, 4.5]);
});

test("a number that a function returns has the tangent 0", () => {
  expect(tk.jvp((x: tk.Tensor) => ({ x, n: 3 }), [t(1)], [t(1)])[1].n).toBe(0);
});

describe("is refused, by its path:", () => {
  class Private {
    #w = t(1);
    forward(x: tk.Tensor) {
      return x.mul(this.#w);
    }
  }
  class Arrow {
    w = t(1);
    forward = (x: tk.Tensor) => x.mul(this.w);
  }
  class Bound extends Linear {
    override forward = Linear.prototype.forward.bind(this);
  }
  const closing = (w: tk.Tensor) => ({ w, forward: (x: tk.Tensor) => x.mul(w) });
  const w = t(2);
  const use = ({ layer }: Tree) => layer.forward(t(1)).sum();
  const sgd = tk.sgd({ learningRate: 1 });
  const tied = new Linear(t([1, 2]));

  test.each<[() => unknown, string]>([
    [() => tk.grad(({ w, b }: Tree) => w.mul(b))({ w, b: 3 }), "grad: arguments[0].b is not a tensor"],
    [() => tk.vjp((_, [b]) => w.mul(b), w, [3]), "vjp: arguments[1][0] is not a tensor"],
    [() => tk.jvp(({ w }) => w, [{ w, b: 3 }], [{ w, b: 3 }]), "jvp: arguments[0].b is not a tensor"],
    [() => tk.grad(use)({ layer: new Linear(w) }).layer.eps, "grad: arguments[0].layer.eps is not a tensor"],
    [() => sgd.update({ w, b: 3 }, { w, b: 3 }, sgd.init({ w })), "sgd: parameters.b is not a tensor"],
    [() => tk.grad(use)({ w, layer: new Private() }), "grad: arguments[0].layer has #private members"],
    [() => tk.jit(use)({ layer: new Private() }), "jit: arguments[0].layer has #private members"],
    [() => tk.mapTensors(tk.neg, [new Arrow()]), "mapTensors: tree[0].forward is bound to its instance"],
    [() => tk.grad(use)({ layer: new Bound(w) }), "grad: arguments[0].layer.forward is bound to its instance"],
    [() => tk.grad(use)({ layer: closing(w) }), "grad: arguments[0].layer.w is used through a closure"],
    [() => tk.jit(use)({ layer: closing(w) }), "jit: arguments[0].layer.w is used through a closure"],
    [() => tk.vmap(use)({ layer: closing(t([1, 2])) }), "vmap: arguments[0].layer.w is used through a closure"],
    [() => tk.jit(use)({ layer: Object.assign(() => 0, { w }) }), "jit: arguments[0].layer is a function with tensors"],
    [() => tk.jit(use)(new Map([["k", new WeakRef(w)]])), 'jit: arguments[0].get("k") is a weak reference'],
    [() => tk.jit((l: Linear) => (l.w = l.w.add(1)))(new Linear(w)), "jit: the function changes arguments[0].w"],
    [() => tk.vmap(tk.mul)(t([1, 2]), [3, 4]), "vmap: arguments[1] is not a tensor, so it cannot be mapped"],
    [
      () => tk.vmap(use, { inAxes: [[0, null]] })([tied, tied]),
      "vmap: arguments[0][1] is an instance that is there twice",
    ],
    [() => tk.scan((s) => [s, s], w, { a: t([1, 2]), b: [1, 2] }), "scan: xs.b is not a tensor"],
    [() => tk.grad(use)({ layer: new Linear(tk.arange(2)) }), "by int32[2], at arguments[0].layer.w"],
    [
      () => tk.loop({ init: new Linear(w), count: 2, body: (s) => ({ state: Object.assign(s, { eps: 1 }) }) }),
      "; see state.eps",
    ],
  ])("case %#", async (act, message) => {
    expect(await refusal(act)).toContain(message);
  });
});
