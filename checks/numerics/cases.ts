/**
 * Linear algebra, Fourier transforms, training and statistics, each with the same thing in PyTorch. A decomposition is compared through
 * what is unique about it, since the signs of its vectors are not.
 */

import * as tk from "tensorkiln";
import { Random } from "../../test/random.ts";

export interface Case {
  readonly name: string;
  readonly inputs: readonly tk.Tensor[];
  readonly run: (...inputs: tk.Tensor[]) => tk.Tensor;
  /** A Python expression over `x`, `y`, `z` and `w`. */
  readonly torch: string;
  /** How much more than a well-conditioned problem it may lose. */
  readonly condition: number;
  readonly gradientCondition: number;
}

const { linalg, fft } = tk;
const random = new Random(5);

/** Both precisions hold these exactly. */
const exact = (x: tk.Tensor): tk.Tensor =>
  tk.tensor(x.astype("float32").dataSync(), { shape: x.shape, dtype: "float64" });
const noise = (...shape: number[]): tk.Tensor =>
  exact(
    tk.tensor(
      Float64Array.from({ length: shape.reduce((a, b) => a * b, 1) }, () => random.real(-1, 1)),
      { shape },
    ),
  );
const whole = (...shape: number[]): tk.Tensor =>
  exact(
    noise(...shape)
      .mul(3)
      .round(),
  );
const all = (...parts: tk.Tensor[]): tk.Tensor => tk.concat(parts.map((part) => part.flatten()));
const gram = (x: tk.Tensor): tk.Tensor => x.matmul(x.matrixTranspose());
const complex = ({ real, imag }: tk.fft.Complex): tk.Tensor => tk.stack([real, imag], -1);

function withSpectrum(values: readonly number[]): tk.Tensor {
  const { Q } = linalg.qr(noise(values.length, values.length));
  const a = Q.mul(tk.tensor(values, { dtype: "float64" })).matmul(Q.transpose());
  return exact(a.add(a.transpose()).div(2));
}

const definite = (...shape: number[]): tk.Tensor =>
  exact(gram(noise(...shape)).add(tk.eye(shape[shape.length - 1]).mul(shape[shape.length - 1] / 4)));

/** Positive definite matrices, with their condition numbers. */
const DEFINITE: Record<string, [tk.Tensor, number]> = {
  "1×1": [definite(1, 1), 1],
  "5×5": [definite(5, 5), 3],
  "70×70": [definite(70, 70), 10],
  batched: [definite(2, 3, 4, 4), 3],
  "ill-conditioned": [withSpectrum([1, 0.1, 0.03, 1e-2, 1e-3, 1e-4]), 1e4],
  empty: [noise(0, 0), 1],
  "an empty batch": [noise(0, 3, 3), 1],
};
const SQUARE: typeof DEFINITE = {
  ...DEFINITE,
  general: [noise(6, 6), 50],
  "general, 40×40": [noise(2, 40, 40), 300],
  permuting: [exact(tk.eye(4).roll(1, 0)), 1],
};
const RECTANGULAR: typeof DEFINITE = {
  tall: [noise(7, 4), 10],
  wide: [noise(2, 3, 6), 10],
  large: [noise(50, 35), 100],
  "no rows": [noise(0, 3), 1],
  "no columns": [noise(3, 0), 1],
};
const DEFICIENT = exact(whole(6, 2).matmul(whole(2, 6)));
const REPEATED = exact(tk.ones([5, 5]).add(tk.eye(5).mul(2)));

export const CASES: Case[] = [];

function add(
  name: string,
  inputs: readonly tk.Tensor[],
  run: Case["run"],
  torch: string,
  condition = 1,
  gradientCondition = condition,
): void {
  CASES.push({ name, inputs, run, torch, condition, gradientCondition });
}

/** The greatest singular value over the least gap between two, which is the condition number of their vectors. Ties have none. */
function crowding(a: tk.Tensor): number {
  const { S } = linalg.svd(a);
  const gaps = tk.diff(S).abs();
  return Math.max(
    1,
    S.max()
      .div(gaps.maskedFill(gaps.less(1e-9), Infinity).min())
      .item() || 1,
  );
}

const L = "torch.linalg";
for (const [kind, [a, condition]] of Object.entries(SQUARE)) {
  const [n, on] = [a.shape[a.ndim - 1], (name: string): string => `${name}, ${kind}`];
  add(
    on("solve"),
    [a, noise(n, 2)],
    (x, y) => linalg.solve(x, y),
    `${L}.solve(x, y.expand(*x.shape[:-1], 2))`,
    condition,
  );
  add(on("solve for a vector"), [a, noise(n)], (x, y) => linalg.solve(x, y), `${L}.solve(x, y)`, condition);
  add(on("inv"), [a], (x) => linalg.inv(x), `${L}.inv(x)`, condition);
  if (n < 50) add(on("det"), [a], (x) => linalg.det(x), `${L}.det(x)`, condition);
  add(on("slogdet"), [a], (x) => all(...Object.values(linalg.slogdet(x))), `joined(*${L}.slogdet(x))`, condition);
}
for (const [kind, [a, condition]] of Object.entries(DEFINITE)) {
  const [n, on] = [a.shape[a.ndim - 1], (name: string): string => `${name}, ${kind}`];
  add(on("cholesky"), [a], (x) => linalg.cholesky(x), `${L}.cholesky(x)`, condition);
  add(on("upper cholesky"), [a], (x) => linalg.cholesky(x, { upper: true }), `${L}.cholesky(x, upper=True)`, condition);
  for (const upper of [false, true])
    add(
      on("solveTriangular"),
      [a, noise(n, 3)],
      (x, y) => linalg.solveTriangular(x, y, { upper }),
      `${L}.solve_triangular(x, y, upper=${upper ? "True" : "False"})`,
      condition,
    );
  add(on("eigenvalues"), [a], (x) => linalg.eigh(x).eigenvalues, `${L}.eigh(x)[0]`, 3, 3 * crowding(a));
  add(
    on("eigenvectors"),
    [a],
    (x) => linalg.eigh(x).eigenvectors.square(),
    `${L}.eigh(x)[1] ** 2`,
    3 * crowding(a),
    crowding(a) ** 2,
  );
}
for (const [kind, [a, condition]] of Object.entries({ ...SQUARE, ...RECTANGULAR })) {
  const on = (name: string): string => `${name}, ${kind}`;
  add(on("qr"), [a], (x) => all(...Object.values(linalg.qr(x))), `joined(*${L}.qr(x))`, condition);
  add(on("singular values"), [a], (x) => linalg.svd(x).S, `${L}.svdvals(x)`, 3, 3 * crowding(a));
  add(on("pinv"), [a], (x) => linalg.pinv(x), `${L}.pinv(x)`, condition);
  add(on("lstsq"), [a, noise(a.shape[a.ndim - 2], 2)], (x, y) => linalg.lstsq(x, y), `${L}.pinv(x) @ y`, condition);
  if (kind === "permuting") continue;
  const vectors = (x: tk.Tensor): tk.Tensor => {
    const { U, Vh } = linalg.svd(x, { fullMatrices: false });
    return all(U, Vh).square();
  };
  add(on("singular vectors"), [a], vectors, `joined(*${L}.svd(x, full_matrices=False)[::2]) ** 2`, condition * 50);
}
for (const [kind, a] of Object.entries({
  "rank-deficient": DEFICIENT,
  "repeated eigenvalues": REPEATED,
  zeros: exact(tk.zeros([3, 3])),
  tall: DEFICIENT.narrow(1, 0, 4),
})) {
  // Their vectors have no gradient, and are not unique.
  const rebuilt = (x: tk.Tensor): tk.Tensor => {
    const [{ U, S, Vh }, { Q, R }] = [linalg.svd(x.detach()), linalg.qr(x.detach(), { mode: "complete" })];
    return all(S, U.narrow(1, 0, S.shape[0]).mul(S).matmul(Vh), gram(U), gram(Vh), Q.matmul(R), gram(Q));
  };
  add(
    `svd and qr, ${kind}`,
    [a],
    rebuilt,
    `joined(${L}.svdvals(x), x, torch.eye(len(x)), torch.eye(x.shape[1]), x, torch.eye(len(x))).detach()`,
    3,
  );
  add(`pinv, ${kind}`, [a], (x) => linalg.pinv(x, { rtol: 1e-5 }), `${L}.pinv(x, rtol=1e-5)`, 30);
  const spectral = (x: tk.Tensor): tk.Tensor => {
    const { eigenvalues, eigenvectors } = linalg.eigh(gram(x).detach());
    return all(eigenvalues, eigenvectors.mul(eigenvalues).matmul(eigenvectors.transpose()), gram(eigenvectors));
  };
  add(`eigh, ${kind}`, [a], spectral, `joined(${L}.eigh(x @ x.T)[0], x @ x.T, torch.eye(len(x))).detach()`, 3);
}
add(
  "a sum over repeated eigenvalues",
  [REPEATED],
  (x) => linalg.eigh(x).eigenvalues.square().sum(),
  `(${L}.eigh(x)[0] ** 2).sum()`,
  3,
);

for (const n of [1, 2, 7, 12, 64, 97, 1000]) {
  const [x, y] = [noise(3, n), noise(3, n)];
  for (const name of ["fft", "ifft"] as const)
    add(
      `${name} of ${n}`,
      [x, y],
      (real, imag) => complex(fft[name]({ real, imag })),
      `parts(torch.fft.${name}(torch.complex(x, y)))`,
    );
  add(
    `rfft of ${n}`,
    [x],
    (signal) => complex(fft.rfft(signal, { n: n + 1, norm: "ortho" })),
    `parts(torch.fft.rfft(x, ${n + 1}, norm="ortho"))`,
  );
  add(
    `irfft of ${n}`,
    [x, y],
    (real, imag) => fft.irfft({ real, imag }, { n: n + 2 }),
    `torch.fft.irfft(torch.complex(x, y), ${n + 2})`,
  );
}
const VOLUME = [noise(4, 5, 6), noise(4, 5, 6)];
add(
  "fftn",
  VOLUME,
  (real, imag) => complex(fft.fftn({ real, imag }, { norm: "forward" })),
  `parts(torch.fft.fftn(torch.complex(x, y), norm="forward"))`,
);
add(
  "ifft2",
  VOLUME,
  (real, imag) => complex(fft.ifft2({ real, imag }, { s: [3, 8] })),
  "parts(torch.fft.ifft2(torch.complex(x, y), (3, 8)))",
);
add("rfftn", VOLUME, (x) => complex(fft.rfftn(x, { axes: [2, 0] })), "parts(torch.fft.rfftn(x, dim=(2, 0)))");
add("irfft2", VOLUME, (real, imag) => fft.irfft2({ real, imag }), "torch.fft.irfft2(torch.complex(x, y))");
add(
  "stft",
  [noise(2, 90), noise(12)],
  (x, window) => complex(fft.stft(x, 16, { window, hopLength: 5 })),
  "parts(torch.stft(x, 16, 5, 12, y, return_complex=True))",
);

const [X, Y] = [noise(4, 6).mul(2), noise(4, 6)].map(exact);
const [P, Q] = [X, Y].map((x) => exact(x.sigmoid()));
add("mseLoss", [X, Y], (x, y) => tk.mseLoss(x, y), "F.mse_loss(x, y)");
add("l1Loss", [X, Y], (x, y) => tk.l1Loss(x, y, { reduction: "sum" }), "F.l1_loss(x, y, reduction='sum')");
add(
  "huberLoss",
  [X, Y],
  (x, y) => tk.huberLoss(x, y, { delta: 0.5, reduction: "none" }),
  "F.huber_loss(x, y, delta=0.5, reduction='none')",
);
add("smoothL1Loss", [X, Y], (x, y) => tk.smoothL1Loss(x, y, { beta: 2 }), "F.smooth_l1_loss(x, y, beta=2.0)");
add("binaryCrossEntropy", [P, Q], (x, y) => tk.binaryCrossEntropy(x, y), "F.binary_cross_entropy(x, y)");
add(
  "with logits",
  [X, Q],
  (x, y) => tk.binaryCrossEntropyWithLogits(x, y, { posWeight: 3 }),
  "F.binary_cross_entropy_with_logits(x, y, pos_weight=torch.tensor(3.0))",
);
add("klDiv", [X, Q], (x, y) => tk.klDiv(x, y), "F.kl_div(x, y)");
add("nllLoss", [X], (x) => tk.nllLoss(x, [5, 0, -100, 2]), "F.nll_loss(x, torch.tensor([5, 0, -100, 2]))");
add(
  "clipGradNorm",
  [X, Y],
  (x, y) => all(...tk.clipGradNorm([x, y], 2)[0]),
  "joined(x, y) * 2 / (joined(x, y).norm() + 1e-6)",
);
add(
  "batchNormTraining",
  [noise(3, 4, 5), noise(4)],
  (x, weight) => all(...Object.values(tk.batchNormTraining(x, weight.zerosLike(), weight.onesLike(), { weight }))),
  "normalized(x, y)",
);
add(
  "jacobian",
  [noise(3, 2)],
  (x) => tk.jacobian((u: tk.Tensor) => gram(u).sin())(x),
  "torch.func.jacrev(lambda u: (u @ u.T).sin())(x)",
);
add(
  "hessian",
  [definite(3, 3)],
  (x) => tk.hessian((u: tk.Tensor) => linalg.slogdet(u).logabsdet)(x),
  `torch.func.jacrev(torch.func.grad(lambda u: ${L}.slogdet(u)[1]))(x)`,
  10,
);
add(
  "remat",
  [X, Y],
  tk.remat((x, y) => gram(x.mul(y)).tanh()),
  "((x * y) @ (x * y).T).tanh()",
);
add(
  "vmap of solve",
  [definite(3, 4, 4), noise(3, 4)],
  (x, y) => tk.vmap((a: tk.Tensor, b: tk.Tensor) => linalg.solve(a, b))(x, y),
  `${L}.solve(x, y)`,
  3,
);

add("diag", [noise(3), X], (x, y) => all(tk.diag(x, -1), tk.diag(y, 3)), "joined(x.diag(-1), y.diag(3))");
add(
  "meshgrid",
  [noise(3), noise(2), noise(4)],
  (...vectors) => tk.stack(tk.meshgrid(vectors)),
  "torch.stack(torch.meshgrid(x, y, z, indexing='xy'))",
);
add("diff", [X], (x) => tk.diff(x, { axis: 0, n: 2 }), "x.diff(2, 0)");
add("median", [X], (x) => all(tk.median(x), tk.median(x, 0)), "joined(x.median(), x.median(0).values)");
add("quantile", [X], (x) => tk.quantile(x, [0, 0.25, 0.875, 1], 1), "x.quantile(torch.tensor([0, 0.25, 0.875, 1]), 1)");
add(
  "bincount",
  [noise(5)],
  (weights) => tk.bincount([3, 0, 3, 1, 6], { weights }),
  "torch.bincount(torch.tensor([3, 0, 3, 1, 6]), x.detach())",
);
add(
  "searchsorted",
  [whole(9), whole(2, 5)],
  (x, y) => all(tk.searchsorted(x.sort(), y), tk.searchsorted(x.sort(), y, { side: "right" })),
  "joined(*[torch.searchsorted(x.sort()[0], y, right=r) for r in (False, True)])",
);
add("unique", [whole(20)], (x) => tk.unique(x), "x.detach().unique()");
add(
  "isclose",
  [X, exact(X.add(Y.mul(0.01)))],
  (x, y) => tk.isclose(x, y, { rtol: 0.005 }),
  "torch.isclose(x, y, rtol=0.005)",
);
add("narrow from a tensor", [X], (x) => x.narrow(1, tk.tensor(-4, { dtype: "int32" }), 3), "x[:, 2:5]");
for (const ord of [0, 1, 3, -1, Infinity, -Infinity])
  add(`norm of order ${ord}`, [X], (x) => x.norm(1, { ord }), `${L}.vector_norm(x, float("${ord}"), 1)`);
for (const mode of ["nearest", "nearest-exact", "bilinear", "bicubic"] as const) {
  const image = [noise(1, 2, 5, 8)];
  add(
    `interpolate, ${mode}`,
    image,
    (x) => tk.interpolate(x, { size: [7, 3], mode }),
    `F.interpolate(x, (7, 3), mode="${mode}")`,
  );
  add(
    `interpolate by a scale, ${mode}`,
    image,
    (x) => tk.interpolate(x, { scaleFactor: 1.5, mode }),
    `F.interpolate(x, scale_factor=1.5, mode="${mode}")`,
  );
  if (mode.startsWith("nearest")) continue;
  add(
    `interpolate by corners, ${mode}`,
    image,
    (x) => tk.interpolate(x, { size: 9, mode, alignCorners: true }),
    `F.interpolate(x, 9, mode="${mode}", align_corners=True)`,
  );
  add(
    `antialias, ${mode}`,
    image,
    (x) => tk.interpolate(x, { size: 3, mode, antialias: true }),
    `F.interpolate(x, 3, mode="${mode}", antialias=True)`,
  );
}
