/** Linear algebra, Fourier transforms and statistics, by what defines them. `npm run check:numerics` compares them with PyTorch. */

import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { CPU_DEVICES } from "../devices.ts";
import { refusal } from "../scratch.ts";

const { linalg, fft } = tk;

const SPECTRA = {
  distinct: (i) => i - 20.25,
  "zero or one": (i) => Number(i > 30),
  "all zero": () => 0,
  graded: (i) => 10 ** (0.4 * i - 20),
  "close in pairs": (i) => (i >> 1) + (i % 2) * 1e-9,
};

describe.each(CPU_DEVICES)("on %s", (device) => {
  const of = (values, dtype = "float64") => tk.tensor(values, { dtype, device });
  const noise = (...shape) =>
    tk.tensor(
      Float64Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(1 + i * i)),
      { shape, device },
    );
  const expectNear = (actual, expected) => expect(actual.sub(expected).abs().max().item()).toBeLessThan(1e-10);
  const identity = (n) => tk.eye(n, { device });

  test("a batch of systems of more than one block is solved, with pivoting", () => {
    const [a, b] = [noise(2, 37, 37).mul(identity(37).equal(0)), noise(2, 37, 2)];
    expectNear(a.matmul(linalg.solve(a, b)), b);
  });

  // The interpreter would take a minute.
  test.each(device === "reference" ? [] : Object.entries(SPECTRA))(
    "a large matrix whose eigenvalues are %s is decomposed",
    (_, spectrum) => {
      const { Q } = linalg.qr(noise(50, 50));
      const values = of(Array.from({ length: 50 }, (_, i) => spectrum(i)));
      const a = Q.mul(values).matmul(Q.transpose());
      const [{ eigenvalues, eigenvectors }, { U, S, Vh }] = [linalg.eigh(a), linalg.svd(a)];
      expectNear(eigenvalues, values);
      expectNear(eigenvectors.mul(eigenvalues).matmul(eigenvectors.transpose()), a);
      expectNear(U.mul(S).matmul(Vh), a);
      for (const basis of [eigenvectors, U, Vh]) expectNear(basis.transpose().matmul(basis), identity(50));
    },
  );

  test("the factors of a matrix multiply back to it", () => {
    const a = noise(6, 4);
    const square = a.transpose().matmul(a);
    const [{ Q, R }, { U, S, Vh }] = [linalg.qr(a), linalg.svd(a, { fullMatrices: false })];
    const [l, { eigenvalues, eigenvectors }] = [linalg.cholesky(square), linalg.eigh(square)];
    expectNear(Q.matmul(R.triu()), a);
    expectNear(U.mul(S).matmul(Vh), a);
    expectNear(l.tril().linear(l), square);
    expectNear(square.matmul(eigenvectors), eigenvectors.mul(eigenvalues));
    expectNear(eigenvalues.flip(0), S.square());
  });

  test("the gradient of a determinant is the cofactors, of a singular matrix too", () => {
    expectNear(
      tk.grad((a) => linalg.det(a))(
        of([
          [1, 2],
          [2, 4],
        ]),
      ),
      of([
        [4, -2],
        [-2, 1],
      ]),
    );
  });

  test("a matrix that cannot be factored is named", async () => {
    const batch = of([
      [
        [2, 0],
        [0, 2],
      ],
      [
        [1, 2],
        [2, 4],
      ],
    ]);
    expect(await refusal(() => linalg.inv(batch).toArray())).toBe("singular: inv: matrix 1 of the batch is singular");
    expect(
      await refusal(() =>
        linalg
          .cholesky(
            of([
              [1, 2],
              [2, 1],
            ]),
          )
          .toArray(),
      ),
    ).toBe("singular: cholesky: the matrix is not positive definite");
  });

  test("a transform of a prime length finds a tone, and its gradient is the inverse", () => {
    const tone = tk
      .arange(13, { dtype: "float64", device })
      .mul((2 * Math.PI * 3) / 13)
      .cos();
    expectNear(fft.rfft(tone).real, of([0, 0, 0, 6.5, 0, 0, 0]));
    expectNear(fft.irfft(fft.rfft(tone), { n: 13 }), tone);
    expectNear(tk.grad((x) => fft.fft(x).real.slice(3))(tone), tone);
  });

  test("order statistics, counts and searches", () => {
    const x = of([3, 1, 3, 0, 7, 1], "int32");
    expect(tk.median(x).item()).toBe(1);
    expect(tk.quantile(x, 0.5).item()).toBe(2);
    expect(tk.bincount(x).toArray()).toEqual([1, 2, 0, 2, 0, 0, 0, 1]);
    expect(tk.unique(x).toArray()).toEqual([0, 1, 3, 7]);
    expect(tk.searchsorted(x.sort(), [1, 4]).toArray()).toEqual([1, 5]);
    expect([1e-6, 1e-3].map((gap) => tk.allclose(of([1]), of([1 + gap])))).toEqual([true, false]);
  });
});

test.each([
  ["a read", (f) => f],
  ["jit", (f) => tk.jit(f)],
  ["a gradient", (f) => (x, i) => tk.grad((u) => f(u, i).sum())(x)],
])("an index error under %s shows the call at fault", async (_, wrap) => {
  function lineAtFault(x, i) {
    return x.take(i).square();
  }
  const result = wrap(lineAtFault)(tk.ones([3]), tk.tensor([5], { dtype: "int32" }));
  await expect(result.data()).rejects.toMatchObject({
    code: "index",
    stack: expect.stringMatching(/lineAtFault .*numerics.test.ts/),
  });
});
