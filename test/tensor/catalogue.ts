/**
 * A use of every operation, with the same thing in PyTorch. The suites run each on every device, through every transform
 * and through a saved program, and `npm run check:pytorch` compares values and gradients with PyTorch's.
 */

import * as tk from "../../src/index.ts";
import type { Random } from "../random.ts";

export interface Entry {
  /**
   * One word for each input: a kind and a shape, such as `f[a,3]`. Letters are sizes that vary. The kinds are `f` for
   * floats, `p` for positive ones, `u` for those between -1 and 1, `n` for integers, `m` for a mask, `i<a>` for indices
   * below `a` with duplicates, and `d<a>` for distinct ones.
   */
  readonly inputs: string;
  readonly run: (...inputs: tk.Tensor[]) => tk.Tensor;
  /** A Python expression over `x`, `y`, `z` and `w`. */
  readonly torch: string;
}

const entry = (inputs: string, run: Entry["run"], torch: string): Entry => ({ inputs, run, torch });

/** Functions of one or two tensors that PyTorch has under `torch`, or by the same name. */
const alike = (inputs: string, names: string): Record<string, Entry> =>
  Object.fromEntries(
    names.split(/\s+/).map((word) => {
      const [name, torch = name] = word.split("=");
      const call = `${torch.startsWith("F.") ? "" : "torch."}${torch}(${inputs.includes(" ") ? "x, y" : "x"})`;
      return [`${name} ${inputs}`, entry(inputs, (...operands) => Reflect.get(tk, name)(...operands), call)];
    }),
  );

const ELEMENTWISE = {
  ...alike(
    "f[a,b]",
    `negative abs sign floor ceil trunc round square reciprocal exp expm1 sin cos tan atan sinh cosh tanh asinh erf sigmoid
     isnan isinf isfinite signbit relu silu=F.silu mish=F.mish softplus=F.softplus logSigmoid=F.logsigmoid selu=F.selu
     hardSigmoid=F.hardsigmoid hardSwish=F.hardswish leakyRelu=F.leaky_relu elu=F.elu gelu=F.gelu`,
  ),
  ...alike("p[a,b]", "sqrt rsqrt log log1p log2 log10"),
  ...alike("u[a,b]", "asin acos atanh"),
  ...alike("n[a,b]", "abs sign negative bitwiseInvert=bitwise_not logicalNot=logical_not"),
  ...alike(
    "f[a,1,c] f[b,c]",
    "add subtract multiply divide floorDivide=floor_divide remainder fmod maximum minimum atan2 logaddexp less greater",
  ),
  ...alike(
    "n[a,b] n[b]",
    `add multiply maximum equal=eq notEqual=ne lessEqual=le greaterEqual=ge bitwiseAnd=bitwise_and bitwiseOr=bitwise_or
     bitwiseXor=bitwise_xor`,
  ),
  ...alike("m[a,b] m[b]", "logicalAnd=logical_and logicalOr=logical_or logicalXor=logical_xor add multiply"),
  ...alike("p[a,b] f[b]", "pow"),
  acosh: entry("p[a]", (x) => x.add(1).acosh(), "(x + 1).acosh()"),
  "integer powers": entry("f[a]", (x) => x.pow(2).add(x.pow(3)), "x ** 2 + x ** 3"),
  "integer division": entry("n[a]", (x) => x.floorDivide(-3).mul(10).add(x.remainder(-3)), "x // -3 * 10 + x % -3"),
  shifts: entry("n[a]", (x) => x.bitwiseLeftShift(3).bitwiseRightShift(1), "x << 3 >> 1"),
  clip: entry("f[a,b] p[b]", (x, y) => x.clip(-0.5, y), "x.clamp(min=-0.5).clamp(max=y)"),
  where: entry("m[a,1] f[a,b] f[b]", (x, y, z) => tk.where(x, y, z), "torch.where(x, y, z)"),
  maskedFill: entry("f[a,b] m[b]", (x, y) => x.maskedFill(y, 7), "x.masked_fill(y, 7)"),
  astype: entry(
    "f[a]",
    (x) => x.mul(3).astype("int16").astype("bool").astype("float32"),
    "(x * 3).short().bool().float()",
  ),
  "gelu by tanh": entry("f[a]", (x) => x.gelu({ approximate: "tanh" }), "F.gelu(x, approximate='tanh')"),
};

const REDUCTIONS = {
  sum: entry("f[a,b,c]", (x) => x.sum([0, -1], { keepdims: true }), "x.sum((0, -1), keepdim=True)"),
  prod: entry("f[a,b,2]", (x) => x.prod([2, 0]), "x.prod(2).prod(0)"),
  mean: entry("f[a,b]", (x) => x.mean(), "x.mean()"),
  max: entry("f[a,b,3]", (x) => x.max([0, 2]), "x.amax((0, 2))"),
  min: entry("f[a,b]", (x) => x.min(-1), "x.amin(-1)"),
  var: entry("f[a,4]", (x) => x.var(1, { correction: 1 }), "x.var(1)"),
  std: entry("f[3,a]", (x) => x.std(0), "x.std(0, correction=0)"),
  norm: entry("f[a,b]", (x) => x.norm(1), "x.norm(dim=1)"),
  logsumexp: entry("f[a,b]", (x) => x.logsumexp(0), "x.logsumexp(0)"),
  "any and all": entry("m[a,b]", (x) => tk.concat([x.any(1), x.all(0)]), "torch.cat([x.any(1), x.all(0)])"),
  countNonzero: entry("n[a,b]", (x) => x.countNonzero(0), "x.count_nonzero(0)"),
  argmax: entry("n[a,5]", (x) => x.argmax(1), "x.argmax(1)"),
  argmin: entry("f[3,4]", (x) => x.argmin(), "x.argmin()"),
  cumulativeSum: entry("f[a,b]", (x) => x.cumulativeSum(0), "x.cumsum(0)"),
  "cumulativeSum backward": entry(
    "f[a,b]",
    (x) => x.cumulativeSum(1, { reverse: true, exclusive: true }),
    "F.pad(x.flip(1).cumsum(1).flip(1), (0, 1))[:, 1:]",
  ),
  cumulativeProd: entry("f[a,b]", (x) => x.cumulativeProd(1), "x.cumprod(1)"),
  sort: entry("f[a,b]", (x) => x.sort(0, { descending: true }), "x.sort(0, descending=True).values"),
  argsort: entry("n[a,b]", (x) => x.argsort(), "x.argsort(stable=True)"),
  topk: entry("f[a,5]", (x) => x.topk(2).values, "x.topk(2).values"),
};

const LAYOUTS = {
  reshape: entry("f[a,b,2]", (x) => x.reshape([2, x.size(0).mul(x.size(1))]), "x.reshape(2, -1)"),
  flatten: entry("f[a,b,c]", (x) => x.flatten(1).reshape([-1]), "x.flatten()"),
  "squeeze and expandDims": entry("f[a,1,b]", (x) => x.squeeze(1).expandDims([0, -1]), "x[None, :, 0, :, None]"),
  broadcastTo: entry("f[a,1]", (x) => x.broadcastTo([2, x.size(0), 3]), "x.expand(2, -1, 3)"),
  permuteDims: entry("f[a,b,c]", (x) => x.permuteDims([2, 0, 1]).swapaxes(0, 1), "x.permute(2, 0, 1).swapaxes(0, 1)"),
  transpose: entry("f[a,b,c]", (x) => x.transpose().moveaxis(0, -1).matrixTranspose(), "x.permute(1, 2, 0)"),
  flip: entry("f[a,b]", (x) => x.flip(0), "x.flip(0)"),
  slice: entry("f[a,b,3]", (x) => x.slice([1], [null, -1, 2], -2), "x[1:, :-1:2, -2]"),
  "slice backward": entry("f[a,7]", (x) => x.slice([null, null, -1], [5, 0, -2]), "x.flip(0)[:, [5, 3, 1]]"),
  narrow: entry("f[5,a]", (x) => x.narrow(0, -4, 2), "x.narrow(0, -4, 2)"),
  split: entry(
    "f[a,5]",
    (x) => tk.concat([...x.split(2, 1).reverse(), x.split([1, 4], 1)[1]], 1),
    "x[:, [4, 2, 3, 0, 1, 1, 2, 3, 4]]",
  ),
  chunk: entry("f[a,6]", (x) => x.chunk(2, -1)[0].mul(x.chunk(2, -1)[1]), "x[:, :3] * x[:, 3:]"),
  stack: entry("f[3,a]", (x) => tk.stack(x.unstack(), -1), "x.T"),
  concat: entry("f[a,b] f[a,c]", (x, y) => tk.concat([x, y, x], 1), "torch.cat([x, y, x], 1)"),
  tile: entry("f[a,b]", (x) => x.tile([2, 1, 3]), "x.tile(2, 1, 3)"),
  repeat: entry("f[a,b]", (x) => x.repeat(3, 0), "x.repeat_interleave(3, 0)"),
  roll: entry("f[a,b]", (x) => x.roll(-7, 1), "x.roll(-7, 1)"),
  diagonal: entry("f[b,a,a]", (x) => x.diagonal(), "x.diagonal(0, 1, 2)"),
  "tril and triu": entry("f[a,b]", (x) => x.tril(1).sub(x.triu(-1)), "x.tril(1) - x.triu(-1)"),
  pad: entry(
    "f[a,4]",
    (x) =>
      x.pad(
        [
          [1, 2],
          [-1, 3],
        ],
        { value: 5 },
      ),
    "F.pad(x, (-1, 3, 1, 2), value=5)",
  ),
  "pad by edge": entry(
    "f[a,3]",
    (x) =>
      x.pad(
        [
          [0, 0],
          [2, 4],
        ],
        { mode: "edge" },
      ),
    "F.pad(x, (2, 4), 'replicate')",
  ),
  "pad by reflection": entry(
    "f[a,4]",
    (x) =>
      x.pad(
        [
          [0, 0],
          [3, 1],
        ],
        { mode: "reflect" },
      ),
    "F.pad(x, (3, 1), 'reflect')",
  ),
  "pad by long reflection": entry(
    "f[3]",
    (x) => x.pad([[5, 3]], { mode: "reflect" }),
    "x[[1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1]]",
  ),
  "pad by wrapping": entry(
    "f[a,3]",
    (x) =>
      x.pad(
        [
          [0, 0],
          [2, 4],
        ],
        { mode: "wrap" },
      ),
    "x.tile(1, 4)[:, 1:10]",
  ),
  creation: entry(
    "f[a,b]",
    (x) =>
      x
        .zerosLike()
        .add(x.onesLike())
        .add(x.fullLike(2))
        .add(tk.arange(x.size(1)))
        .add(tk.eye(x.size(0), x.size(1)))
        .mul(x),
    "(3 + torch.arange(x.size(1)) + torch.eye(*x.shape)) * x",
  ),
  spacing: entry(
    "f[a]",
    (x) =>
      tk.concat([tk.linspace(-1, 2, x.size(0)), tk.arange(2, -1, -0.75), tk.full([2], 3), tk.ones(1), tk.zeros(1), x]),
    "torch.cat([torch.linspace(-1, 2, len(x)), torch.arange(2, -1, -0.75), torch.tensor([3, 3, 1, 0]), x])",
  ),
};

export const INDEXING = {
  indexSelect: entry("f[a,5,b] i<5>[c]", (x, y) => x.indexSelect(1, y), "x.index_select(1, y)"),
  indexPut: entry("f[a,6] d<6>[3] f[a,3]", (x, y, z) => x.indexPut(1, y, z), "x.index_copy(1, y, z)"),
  indexAdd: entry("f[3,a] i<3>[b] f[b,a]", (x, y, z) => x.indexAdd(0, y, z), "x.index_add(0, y, z)"),
  gather: entry("f[a,4] i<4>[a,b]", (x, y) => x.gather(1, y), "x.gather(1, y)"),
  "gather from a corner": entry("f[4,5] i<4>[a,3]", (x, y) => x.gather(0, y), "x.gather(0, y)"),
  scatter: entry("f[6,2] d<6>[2,2] f[2,2]", (x, y, z) => x.scatter(0, y, z), "x.scatter(0, y, z)"),
  "scatter into a corner": entry(
    "f[3,4,5] i<4>[2,a,3] f[2,a,3]",
    (x, y, z) => x.scatterAdd(1, y, z),
    "x.scatter_add(1, y, z)",
  ),
  scatterAdd: entry("f[3,a] i<3>[b,a] f[b,a]", (x, y, z) => x.scatterAdd(0, y, z), "x.scatter_add(0, y, z)"),
  scatterMax: entry(
    "f[a,3] i<3>[a,b] f[a,b]",
    (x, y, z) => x.scatterMax(-1, y, z),
    "x.scatter_reduce(1, y, z, 'amax')",
  ),
  scatterMin: entry("f[3,a] i<3>[b,a] f[b,a]", (x, y, z) => x.scatterMin(0, y, z), "x.scatter_reduce(0, y, z, 'amin')"),
  take: entry("f[5,a] i<5>[b,c]", (x, y) => x.take(y), "x[y]"),
  takeAlongAxis: entry("f[a,4] i<4>[1,b]", (x, y) => x.takeAlongAxis(y), "x.take_along_dim(y, -1)"),
  oneHot: entry("i<4>[a,b]", (x) => x.oneHot(4), "F.one_hot(x, 4)"),
  nonzero: entry("m[a,b,2]", (x) => x.nonzero().add(1).cumulativeSum(0).sum(0), "(x.nonzero() + 1).cumsum(0).sum(0)"),
  maskedSelect: entry(
    "f[a,b] m[b]",
    (x, y) => x.maskedSelect(y).cumulativeSum().sin().sum(),
    "x.masked_select(y).cumsum(0).sin().sum()",
  ),
};

const LAYERS = {
  matmul: entry("f[a,b] f[b,c]", (x, y) => x.matmul(y), "x @ y"),
  "matmul with batches": entry("f[a,1,b,3] f[c,3,2]", (x, y) => x.matmul(y), "x @ y"),
  "matmul with vectors": entry("f[a] f[2,a,b] f[b]", (x, y, z) => x.matmul(y).matmul(z), "x @ y @ z"),
  "dot and outer": entry("f[a] f[b]", (x, y) => x.outer(y).mul(x.dot(x)), "x.outer(y) * x.dot(x)"),
  linear: entry("f[a,b,3] f[c,3] f[c]", (x, y, z) => x.linear(y, z), "F.linear(x, y, z)"),
  einsum: entry(
    "f[a,b,3] f[3,c] f[c,a]",
    (x, y, z) => tk.einsum("abk,kc,ca->b", x, y, z),
    "torch.einsum('abk,kc,ca->b', x, y, z)",
  ),
  "einsum with dots": entry(
    "f[a,b,b,2] f[1,c]",
    (x, y) => tk.einsum("...iij,...k", x, y),
    "torch.einsum('...iij,...k', x, y)",
  ),
  softmax: entry("f[a,b]", (x) => x.softmax(), "x.softmax(-1)"),
  logSoftmax: entry("f[a,b]", (x) => x.logSoftmax(0), "x.log_softmax(0)"),
  layerNorm: entry(
    "f[a,5] f[5] f[5]",
    (x, weight, bias) => x.layerNorm({ weight, bias }),
    "F.layer_norm(x, (5,), y, z)",
  ),
  rmsNorm: entry(
    "f[a,2,3] f[2,3]",
    (x, weight) => x.rmsNorm({ weight, axis: [1, 2] }),
    "F.rms_norm(x, (2, 3), y, 1e-5)",
  ),
  groupNorm: entry(
    "f[a,6,b] f[6] f[6]",
    (x, weight, bias) => x.groupNorm(2, { weight, bias }),
    "F.group_norm(x, 2, y, z)",
  ),
  batchNorm: entry(
    "f[a,3,b] f[3] p[3] f[3]",
    (x, y, z, weight) => x.batchNorm(y, z, { weight }),
    "(x - y[:, None]) * ((z + 1e-5).rsqrt() * w)[:, None]",
  ),
  crossEntropy: entry("f[a,4] i<4>[a]", (x, y) => x.crossEntropy(y), "F.cross_entropy(x, y)"),
  "crossEntropy with padding": entry(
    "f[a,b,4] i<4>[a,b] m[a,b]",
    (x, y, z) =>
      x
        .crossEntropy(tk.where(z, y, -100), { reduction: "none" })
        .add(x.crossEntropy(y, { ignoreIndex: 2, reduction: "sum" })),
    "F.cross_entropy(x.movedim(-1, 1), y.where(z, -100), reduction='none') + F.cross_entropy(x.movedim(-1, 1), y, ignore_index=2, reduction='sum')",
  ),
  "attention with queries that see no key": entry(
    "f[2,a,3] f[2,b,3] f[2,b,2] m[2,1,b]",
    (x, y, z, mask) => tk.scaledDotProductAttention(x, y, z, { mask, causal: true }),
    "F.scaled_dot_product_attention(x, y, z, w & torch.ones(x.size(1), y.size(1), dtype=bool).tril())",
  ),
  attention: entry(
    "f[2,a,3] f[2,b,3] f[2,b,2] f[a,b]",
    (x, y, z, mask) => tk.scaledDotProductAttention(x, y, z, { mask }),
    "F.scaled_dot_product_attention(x, y, z, w)",
  ),
  "attention with shared heads": entry(
    "f[1,4,a,3] f[1,2,a,3] f[1,2,a,3]",
    (x, y, z) => tk.scaledDotProductAttention(x, y, z, { causal: true }),
    "F.scaled_dot_product_attention(x, y, z, is_causal=True, enable_gqa=True)",
  ),
  conv1d: entry(
    "f[a,2,9] f[3,2,3] f[3]",
    (x, y, bias) => x.conv1d(y, { bias, stride: 2, dilation: 2, padding: 1 }),
    "F.conv1d(x, y, z, 2, 1, 2)",
  ),
  conv2d: entry(
    "f[1,4,a,b] f[6,2,2,3]",
    (x, y) => x.conv2d(y, { groups: 2, padding: "same" }),
    "F.conv2d(x, y, groups=2, padding='same')",
  ),
  "conv2d depthwise": entry(
    "f[a,3,5,4] f[3,1,3,1]",
    (x, y) => x.conv2d(y, { groups: 3, stride: [1, 2] }),
    "F.conv2d(x, y, groups=3, stride=(1, 2))",
  ),
  conv3d: entry("f[a,2,3,2,3] f[2,2,2,1,2]", (x, y) => x.conv3d(y), "F.conv3d(x, y)"),
  convTranspose1d: entry(
    "f[a,4,4] f[4,3,3] f[6]",
    (x, y, bias) => x.convTranspose1d(y, { bias, stride: 3, dilation: 2, padding: 2, outputPadding: 2, groups: 2 }),
    "F.conv_transpose1d(x, y, z, 3, 2, 2, 2, 2)",
  ),
  convTranspose2d: entry(
    "f[a,2,2,3] f[2,3,2,3]",
    (x, y) => x.convTranspose2d(y, { stride: [2, 1] }),
    "F.conv_transpose2d(x, y, stride=(2, 1))",
  ),
  "convTranspose3d depthwise": entry(
    "f[1,2,2,2,2] f[2,1,1,3,2]",
    (x, y) => x.convTranspose3d(y, { stride: 2, groups: 2 }),
    "F.conv_transpose3d(x, y, stride=2, groups=2)",
  ),
  maxPool1d: entry(
    "f[a,2,8]",
    (x) => x.maxPool1d(3, { stride: 2, dilation: 2, ceilMode: true }),
    "F.max_pool1d(x, 3, 2, 0, 2, True)",
  ),
  maxPool2d: entry("f[a,1,5,4]", (x) => x.maxPool2d([3, 2], { padding: 1 }), "F.max_pool2d(x, (3, 2), padding=1)"),
  "pooling in 3d": entry(
    "f[a,1,2,4,3]",
    (x) => x.maxPool3d(2).add(x.avgPool3d(2)),
    "F.max_pool3d(x, 2) + F.avg_pool3d(x, 2)",
  ),
  avgPool1d: entry(
    "f[a,2,6]",
    (x) => x.avgPool1d(3, { stride: 2, padding: 1, ceilMode: true }),
    "F.avg_pool1d(x, 3, 2, 1, True)",
  ),
  avgPool2d: entry(
    "f[a,1,5,4]",
    (x) => x.avgPool2d(2, { padding: 1, ceilMode: true, countIncludePad: false }),
    "F.avg_pool2d(x, 2, 2, 1, True, False)",
  ),
};

/** The Python for these is in checks/pytorch_oracle.py. */
export const CONTROL = {
  scan: entry(
    "f[3] f[a,3] f[3,3]",
    (h0, xs, weight) => {
      const [last, all] = tk.scan((h, x) => [h.matmul(weight).add(x).tanh(), h.mul(x)], h0, xs, { reverse: true });
      return all.add(last);
    },
    "reversed_scan(x, y, z)",
  ),
  "loop that exits on data": entry(
    "p[2] p[2,8]",
    (h0, xs) => {
      const { state, outputs, trips } = tk.loop({
        init: { h: h0, unused: h0.sqrt() },
        while: ({ h }) => h.sum().less(9),
        over: { x: { tensor: xs, axis: 1, reverse: true } },
        body: ({ h, unused }, { x }, i) => ({
          state: { h: h.mul(1.1).add(x), unused: unused.sub(unused).sqrt() },
          emit: { first: h.mul(i), last: h.mul(x).mul(h0) },
        }),
        collect: { first: { length: 8, axis: 1 }, last: { order: "reverse" } },
      });
      return tk.concat([state.h.mul(trips), outputs.first.flatten(), outputs.last.cumulativeSum(0).sin().sum(0)]);
    },
    "exits_on_data(x, y)",
  ),
  whileLoop: entry(
    "p[]",
    (x) =>
      tk.whileLoop(
        (y) => y.less(20),
        (y) => y.mul(x.add(1.2)),
        x,
      ),
    "grows(x)",
  ),
  cond: entry(
    "f[a] f[a]",
    (x, y) =>
      tk.cond(
        x.sum().greater(0),
        () => x.mul(y),
        () => y.exp(),
      ),
    "x * y if x.sum() > 0 else y.exp()",
  ),
  "nested loops and branches": entry(
    "f[4] f[4,4] i<4>[3]",
    (h0, table, order) =>
      tk.loop({
        init: h0,
        over: { at: order },
        body: (h, { at }, i) => {
          const row = table.take(at);
          const inner = tk.loop({
            init: h,
            count: i.add(1),
            body: (u, _, j) => ({
              state: tk.cond(
                j.remainder(2).equal(0),
                () => u.mul(row).sin(),
                () => u.add(h),
              ),
            }),
          });
          return { state: inner.state.scatterAdd(0, order, row.narrow(0, 1, 3)) };
        },
      }).state,
    "nested(x, y, z)",
  ),
};

const CUBE_MAPS = {
  cubeFaceIndex: entry("f[a,b,3]", (x) => x.cubeFaceIndex(), "cube(x)[0].float()"),
  cubeFaceCoord: entry("f[a,b,3]", (x) => x.cubeFaceCoord(), "cube(x)[1]"),
  sampleCubemap: entry("f[6,c,c,2] f[a,5,3]", (x, y) => x.sampleCubemap(y), "sample_cubemap(x, y)"),
};

export const CATALOGUE: Record<string, Entry> = {
  ...ELEMENTWISE,
  ...REDUCTIONS,
  ...LAYOUTS,
  ...INDEXING,
  ...LAYERS,
  ...CUBE_MAPS,
  ...CONTROL,
};

export interface Sample {
  readonly dtype: tk.DType;
  readonly shape: number[];
  /** The shape with its letters. */
  readonly declared: (number | string)[];
  readonly values: number[];
}

/** Draws values for an entry's inputs. The letters have the given sizes. */
export function draw({ inputs }: Entry, random: Random, sizes: Record<string, number>, float: tk.DType): Sample[] {
  return inputs.split(" ").map((word) => {
    const [, kind, bound, axes] = /^(\w)(?:<(\d+)>)?\[(.*)\]$/.exec(word) as string[];
    const declared = axes === "" ? [] : axes.split(",").map((size) => (/\d/.test(size) ? Number(size) : size));
    const shape = declared.map((size) => (typeof size === "number" ? size : sizes[size]));
    const unused = [...Array(Number(bound ?? 0)).keys()];
    const between = (low: number, high: number) => Math.fround(random.real(low, high));
    const [dtype, next] = {
      f: [float, () => between(0.1, 2) * random.pick([-1, 1])],
      p: [float, () => between(0.2, 2)],
      u: [float, () => between(-0.9, 0.9)],
      n: ["int32", () => random.integer(-4, 4)],
      m: ["bool", () => random.integer(0, 1)],
      i: ["int64", () => random.integer(0, Number(bound) - 1)],
      d: ["int64", () => unused.splice(random.integer(0, unused.length - 1), 1)[0]],
    }[kind] as [tk.DType, () => number];
    return { dtype, shape, declared, values: Array.from({ length: shape.reduce((a, b) => a * b, 1) }, next) };
  });
}

export const drawSizes = (random: Random, least: number, most: number): Record<string, number> =>
  Object.fromEntries(["a", "b", "c"].map((letter) => [letter, random.integer(least, most)]));

export const toTensors = (samples: readonly Sample[], device?: string): tk.Tensor[] =>
  samples.map(({ values, dtype, shape }) => tk.tensor(values, { dtype, shape, device }));
