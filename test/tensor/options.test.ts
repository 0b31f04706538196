import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import * as k from "../../src/kernel-entry.ts";
import { refusal, scratch } from "../scratch.ts";

const [x, v, mask, key] = [tk.ones([3, 3]), tk.ones([3]), tk.eye(3, { dtype: "bool" }), tk.random.key(0)];
const [n, i] = [tk.zeros([3, 3], { dtype: "int32" }), tk.zeros([3], { dtype: "int32" })];
const images = [1, 2, 3].map((rank) => tk.ones([1, 1, ...Array(rank).fill(2)]));
const f = (y: tk.Tensor) => y.sum();
const program = tk.trace(({ x }) => ({ x }), { x: { shape: [3, 3] } });
const kernel = k.load(0, { shape: [3, 3] }, "float32");
const once = { init: x, count: 1, body: (state: tk.Tensor) => ({ state }) };

const each = (names: string, ...args: unknown[]) => Object.fromEntries(names.split(/\s+/).map((name) => [name, args]));

/** A sound call of each function, with every positional argument. A last `{ … }` is its options. */
const CALLS: Record<string, Record<string, unknown[]>> = {
  tk: {
    ...each(
      `abs acos acosh asin asinh atan atanh ceil cos cosh detach erf exp expm1 floor isfinite isinf isnan log log10 log1p
       log2 logicalNot neg negative reciprocal round rsqrt sigmoid sign signbit sin sinh sqrt square stopGradient tan tanh
       trunc relu silu mish softplus logSigmoid selu hardSigmoid hardSwish gelu layerNorm rmsNorm zerosLike onesLike tensor
       nonzero diagonal matrixTranspose cubeFaceIndex cubeFaceCoord`,
      x,
    ),
    ...each(
      `add sub subtract mul multiply div divide floorDivide remainder fmod pow maximum minimum atan2 logaddexp equal
       notEqual less lessEqual greater greaterEqual logicalAnd logicalOr logicalXor matmul`,
      x,
      x,
    ),
    ...each("bitwiseAnd bitwiseOr bitwiseXor bitwiseLeftShift bitwiseRightShift", n, n),
    ...each(
      `sum prod mean max min any all countNonzero logsumexp norm var std argmax argmin cumsum cumulativeSum cumprod
       cumulativeProd sort argsort softmax logSoftmax leakyRelu elu flip expandDims unsqueeze tril triu unstack groupNorm
       fullLike`,
      x,
      1,
    ),
    ...each("flatten swapaxes moveaxis transpose clip clamp", x, 0, 1),
    ...each("split chunk repeat roll topk", x, 1, 0),
    ...each("reshape broadcastTo tile", x, [3, 3]),
    ...each("permute permuteDims", x, [1, 0]),
    ...each("concat stack", [x, x], 0),
    ...each("dot outer", v, v),
    ...each("zeros ones eye", 2),
    ...each("arange linspace", 0, 4, 2),
    ...each("attention scaledDotProductAttention linear", x, x, x),
    ...each("indexPut indexAdd", x, 0, i, x),
    ...each("scatter scatterAdd scatterMax scatterMin", x, 0, n, x),
    ...each("take takeAlongAxis", x, n, 0),
    ...each("jit grad valueAndGrad vmap", f),
    ...each("sgd adamW", { learningRate: 1 }),
    ...Object.assign(
      {},
      ...images.map((image, r) => ({
        ...each(`conv${r + 1}d convTranspose${r + 1}d`, image, image),
        ...each(`maxPool${r + 1}d avgPool${r + 1}d`, image, 2),
      })),
    ),
    ...each(
      "allclose isclose mseLoss l1Loss huberLoss smoothL1Loss binaryCrossEntropy binaryCrossEntropyWithLogits klDiv",
      x,
      x,
    ),
    ...each("diff unique uniqueAll", x),
    ...each("diag median clipGradNorm clipGradValue", x, 1),
    ...each("jacobian hessian remat", f),
    astype: [x, "int32"],
    batchNormTraining: [x, v, v],
    bincount: [i],
    interpolate: [images[0], { size: [4] }],
    meshgrid: [[v, v]],
    nllLoss: [x, i],
    quantile: [x, 0.5, 0],
    searchsorted: [v, v],
    batchNorm: [x, v, v],
    bitwiseInvert: [n],
    cond: [true, () => x, () => x],
    crossEntropy: [x, i],
    einsum: ["ij", x],
    encodeSafetensors: [{ x }],
    full: [[2], 1],
    gather: [x, 0, n],
    indexSelect: [x, 0, i],
    jvp: [f, [x], [x]],
    load: [program.encode()],
    loadNpy: [tk.encodeNpy(x)],
    loadSafetensors: [tk.encodeSafetensors({ x })],
    loop: [once],
    mapTensors: [f, x],
    maskedFill: [x, mask, 0],
    maskedSelect: [x, mask],
    narrow: [x, 0, 0, 1],
    oneHot: [i, 2],
    pad: [v, [[1, 1]]],
    sampleCubemap: [tk.ones([6, 1, 1, 1]), x],
    scan: [(s: tk.Tensor) => [s, s], x, x],
    slice: [x, 0],
    squeeze: [images[0], 0],
    trace: [(inputs: unknown) => inputs, { x: tk.ones([1]) }],
    useDevice: ["cpu"],
    where: [mask, x, x],
    whileLoop: [() => tk.tensor(false), (s: tk.Tensor) => s, x],
  },
  random: {
    ...each("split keys foldIn permutation uniform normal", key, 2),
    bernoulli: [key, [2], 0.5],
    categorical: [key, x, 0],
    dropout: [key, x, 0.5],
    key: [0],
    randint: [key, [2], 0, 2],
  },
  linalg: {
    ...each("cholesky inv det slogdet qr eigh svd pinv", x),
    ...each("solve lstsq", x, x),
    solveTriangular: [x, x, { upper: true }],
  },
  fft: { ...each("fft ifft rfft irfft fftn ifftn rfftn irfftn fft2 ifft2 rfft2 irfft2", x), stft: [tk.ones([8]), 4] },
  kernel: {
    apply: [kernel, [x]],
    binary: ["add", kernel, kernel],
    cast: [kernel, "int32"],
    constant: [1, "float32"],
    id: [kernel],
    layout: [{ kind: "flip", axis: 0 }, kernel],
    load: [0, { shape: [1] }, "float32"],
    reduce: ["sum", kernel, 0],
    select: [k.cast(kernel, "bool"), kernel, kernel],
    unary: ["exp", kernel],
  },
  program: each("run runSync call explain", { x }),
};

const OWNERS: Record<string, Record<string, (...args: unknown[]) => unknown>> = {
  tk,
  random: tk.random,
  linalg: tk.linalg,
  fft: tk.fft,
  kernel: k,
  program,
} as never;
const UNKNOWN = { bogus: 1 };

describe("an option that a function does not have is refused", () => {
  const calls = Object.entries(CALLS).flatMap(([owner, table]) =>
    Object.entries(table).map((call) => [owner, ...call]),
  );

  test.each(calls as [string, string, unknown[]][])("by %s.%s", async (owner, name, args) => {
    await OWNERS[owner][name](...args);
    const hasOptions = ["sgd", "adamW", "loop", "interpolate", "solveTriangular"].includes(name);
    const spoilt = hasOptions ? [...args.slice(0, -1), { ...(args.at(-1) as object), ...UNKNOWN }] : [...args, UNKNOWN];
    expect(await refusal(() => OWNERS[owner][name](...spoilt))).toContain("bogus");
  });

  test.each<() => unknown>([
    () => tk.saveSafetensors(scratch()("x.safetensors"), { x }, UNKNOWN as never),
    () => tk.saveCheckpoint(scratch()("x.safetensors"), { x }, UNKNOWN as never),
    () => tk.trace((inputs) => inputs, { x: { shape: [1], ...UNKNOWN } }),
    () => tk.loop({ ...once, over: { x: { tensor: x, ...UNKNOWN } } }),
    () => k.layout({ kind: "flip", axis: 0, ...UNKNOWN }, kernel),
    () => k.load(0, { shape: [1], ...UNKNOWN }, "float32"),
  ])("in other places too, case %#", async (act) => {
    expect(await refusal(act)).toContain("bogus");
  });

  test("and that is the whole API", () => {
    const untried = ["tk", "random", "linalg", "fft", "kernel"].flatMap((owner) =>
      Object.keys(OWNERS[owner]).filter((name) => /^[a-z]/.test(name) && !(name in CALLS[owner])),
    );
    // `vjp` hands its arguments on, the savers of tensors are tried above, and the rest compute nothing.
    const expected =
      "compare devices encodeNpy equals fft format hash linalg loadCheckpoint random saveCheckpoint saveNpy saveSafetensors vjp";
    expect(untried.sort().join(" ")).toBe(expected);
  });
});

test("an argument too many is refused, but not what map and reduce add", async () => {
  expect(await refusal(() => x.round(...([2] as never)))).toBe(
    "argument: round: it has no more arguments, and cannot take 2",
  );
  expect(await refusal(() => x.diagonal(...([1] as never)))).toContain("diagonal: it has no more arguments");
  expect([v, v].map(tk.neg).map(tk.relu).reduce(tk.add).toArray()).toEqual([0, 0, 0]);
});
