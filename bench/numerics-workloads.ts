/** The programs of `npm run bench:numerics`. numerics_peer.py has the same in PyTorch. */

import * as tk from "tensorkiln";

type Tensors = Record<string, tk.Tensor>;

export interface Workload {
  readonly title: string;
  /** Factorisations and transforms meet LAPACK and MKL, and have their own aim. */
  readonly isLibrary?: boolean;
  inputs(): Tensors;
  /** Gives one step, whose first result is compared with the peer's. */
  prepare(inputs: Tensors): () => tk.Tensor;
}

let draws = 0;
const key = (): tk.Tensor => tk.random.key(draws++);
const normal = (shape: number[], std = 1, dtype: "float32" | "float64" = "float32"): tk.Tensor =>
  tk.random.normal(key(), shape, { std, dtype });
const weight = (...shape: number[]): tk.Tensor => normal(shape, (shape[0] / shape.reduce((a, b) => a * b)) ** 0.5);

/** All results are computed, and the first is compared. */
function applying(f: (inputs: Tensors) => tk.Tensor[]): Workload["prepare"] {
  const step = tk.jit(f);
  return (inputs) => () => step(inputs)[0];
}

/** `loss` also gives what it has made of the `carried` tensors. */
function training(
  loss: (p: Tensors, x: tk.Tensor, y: tk.Tensor, carried: tk.Tensor[]) => [tk.Tensor, tk.Tensor[]],
  start = (): tk.Tensor[] => [],
): Workload["prepare"] {
  const optimizer = tk.adamW();
  const step = tk.jit(
    (p: Tensors, state: tk.OptimizerState, carried: tk.Tensor[], x: tk.Tensor, y: tk.Tensor) => {
      const [[value, next], gradients] = tk.valueAndGrad(loss, { hasAux: true })(p, x, y, carried);
      return [value, ...optimizer.update(p, gradients, state), next] as const;
    },
    { donate: [0, 1] },
  );
  return ({ x, y, ...initial }) => {
    let [parameters, state, carried] = [initial, optimizer.init(initial), start()];
    return () => {
      let value: tk.Tensor;
      [value, parameters, state, carried] = step(parameters, state, carried, x, y);
      return value;
    };
  };
}

const LAYERS = [0, 1, 2, 3];

export const WORKLOADS: Readonly<Record<string, Workload>> = {
  convnet: {
    title: "An AdamW step of a small convolutional network with batch norm, 64 images of 28×28",
    inputs: () => ({
      x: normal([64, 1, 28, 28]),
      y: tk.random.randint(key(), [64], 0, 10),
      conv0: weight(16, 1, 3, 3),
      conv1: weight(32, 16, 3, 3),
      gain0: tk.ones([16]),
      gain1: tk.ones([32]),
      shift0: tk.zeros([16]),
      shift1: tk.zeros([32]),
      head: weight(10, 32 * 7 * 7),
    }),
    prepare: training(
      (p, images, labels, running) => {
        let x = images;
        const next = [0, 1].flatMap((i) => {
          const options = { weight: p[`gain${i}`], bias: p[`shift${i}`] };
          const { output, mean, variance } = tk.batchNormTraining(
            x.conv2d(p[`conv${i}`], { padding: 1 }),
            running[2 * i],
            running[2 * i + 1],
            options,
          );
          x = output.relu().maxPool2d(2);
          return [mean, variance];
        });
        return [x.flatten(1).linear(p.head).crossEntropy(labels), next];
      },
      () => [16, 32].flatMap((count) => [tk.zeros([count]), tk.ones([count])]),
    ),
  },
  gpt: {
    title: "An AdamW step of a GPT of 4 layers and width 128, 16×64 tokens",
    inputs: () => ({
      x: tk.random.randint(key(), [16, 64], 0, 256),
      y: tk.random.randint(key(), [16, 64], 0, 256),
      tokens: weight(256, 128),
      places: weight(64, 128),
      ...Object.fromEntries(
        LAYERS.flatMap((i) => [
          [`qkv${i}`, weight(384, 128)],
          [`out${i}`, weight(128, 128)],
          [`up${i}`, weight(512, 128)],
          [`down${i}`, weight(128, 512)],
        ]),
      ),
    }),
    prepare: training((p, x, y) => {
      let h = p.tokens.take(x).add(p.places);
      for (const i of LAYERS) {
        const [q, k, v] = h
          .layerNorm()
          .linear(p[`qkv${i}`])
          .reshape([16, 64, 3, 4, 32])
          .permute([2, 0, 3, 1, 4])
          .unstack();
        h = h.add(tk.attention(q, k, v, { causal: true }).swapaxes(1, 2).flatten(2).linear(p[`out${i}`]));
        h = h.add(h.layerNorm().linear(p[`up${i}`]).gelu().linear(p[`down${i}`]));
      }
      return [h.layerNorm().linear(p.tokens).crossEntropy(y), []];
    }),
  },
  "top-ten": {
    title: "The top 10 of 200,000×384 vectors, for 8 queries",
    inputs: () => ({ vectors: normal([200_000, 384]), queries: normal([8, 384]) }),
    prepare: applying(({ vectors, queries }) => Object.values(queries.linear(vectors).topk(10))),
  },
  sort: {
    title: "Sorting a million floats",
    inputs: () => ({ x: normal([1e6]) }),
    prepare: applying(({ x }) => [x.sort()]),
  },
  heat: {
    title: "The heat equation with `roll`, 256×256, 500 steps",
    inputs: () => ({ u: normal([256, 256]) }),
    prepare: applying(({ u: init }) => {
      const spread = (u: tk.Tensor): tk.Tensor =>
        u.roll(1, 0).add(u.roll(-1, 0)).add(u.roll(1, 1)).add(u.roll(-1, 1)).sub(u.mul(4));
      return [tk.loop({ init, count: 500, body: (u) => ({ state: u.add(spread(u).mul(0.2)) }) }).state];
    }),
  },
  "k-means": {
    title: "A step of k-means, 100,000×64, 64 centres",
    inputs: () => ({ x: normal([100_000, 64]), centres: normal([64, 64]) }),
    prepare: applying(({ x, centres }) => {
      const nearest = centres.square().sum(1).sub(x.linear(centres).mul(2)).argmin(1);
      return [
        centres
          .zerosLike()
          .indexAdd(0, nearest, x)
          .div(tk.zeros([64]).indexAdd(0, nearest, 1).maximum(1).expandDims(1)),
      ];
    }),
  },
  product: {
    title: "A `float64` product, 768²",
    inputs: () => ({ a: normal([768, 768], 1, "float64"), b: normal([768, 768], 1, "float64") }),
    prepare: applying(({ a, b }) => [a.matmul(b)]),
  },
  cholesky: {
    title: "A `float64` Cholesky factor and solve, 1,000²",
    isLibrary: true,
    inputs(): Tensors {
      const root = normal([1000, 1000], 0.03, "float64");
      return { a: root.linear(root).add(tk.eye(1000)), b: normal([1000, 1], 1, "float64") };
    },
    prepare: applying(({ a, b }) => {
      const factor = tk.linalg.cholesky(a);
      return [
        tk.linalg.solveTriangular(factor.transpose(), tk.linalg.solveTriangular(factor, b, { upper: false }), {
          upper: true,
        }),
      ];
    }),
  },
  eigh: {
    title: "`eigh` in `float64`, 500²",
    isLibrary: true,
    inputs(): Tensors {
      const half = normal([500, 500], 1, "float64");
      return { a: half.add(half.transpose()) };
    },
    prepare: applying(({ a }) => Object.values(tk.linalg.eigh(a))),
  },
  svd: {
    title: "`svd` in `float64`, 500²",
    isLibrary: true,
    inputs: () => ({ a: normal([500, 500], 1, "float64") }),
    prepare: applying(({ a }) => {
      const { U, S, Vh } = tk.linalg.svd(a);
      return [S, U, Vh];
    }),
  },
  fft: {
    title: "1,000 complex transforms of 4,096 points",
    isLibrary: true,
    inputs: () => ({ signal: normal([1000, 4096, 2]) }),
    prepare({ signal }): () => tk.Tensor {
      const [real, imag] = signal.unstack(-1);
      return applying((parts) => Object.values(tk.fft.fft({ real: parts.real, imag: parts.imag })))({ real, imag });
    },
  },
};
