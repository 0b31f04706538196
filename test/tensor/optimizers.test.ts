import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { HAS_FLOAT64 } from "../devices.ts";
import { refusal } from "../scratch.ts";
import { expectClose, onDevices } from "./harness.ts";

const [DTYPE, TOLERANCE] = HAS_FLOAT64 ? (["float64", 1e-10] as const) : (["float32", 1e-5] as const);

function fiveSteps(optimizer: tk.Optimizer): tk.Tensor {
  let parameters = { w: tk.tensor([1, -2], { dtype: DTYPE }) };
  let state = optimizer.init(parameters);
  for (let i = 0; i < 5; i++) {
    const gradients = tk.grad(({ w }: typeof parameters) => w.sin().mul(w).sum())(parameters);
    [parameters, state] = optimizer.update(parameters, gradients, state);
  }
  return parameters.w;
}

onDevices("optimisers", () => {
  // The expected values are those of torch.optim in PyTorch 2.13.
  test.each([
    [tk.sgd({ learningRate: 0.1 }), [0.409554253361, -1.935283920221]],
    [tk.sgd({ learningRate: 0.1, momentum: 0.9, weightDecay: 0.1 }), [-0.441244758172, -1.392290205899]],
    [tk.sgd({ learningRate: 0.1, momentum: 0.9, nesterov: true }), [-0.354280034958, -1.665946894897]],
    [tk.adamW(), [0.994950178445, -1.994888009416]],
    [tk.adamW({ learningRate: 0.1, betas: [0, 0.9], eps: 0.01, weightDecay: 0.2 }), [0.461359320181, -1.180282946961]],
  ])("follow PyTorch's path, case %#", (optimizer, expected) => expectClose(fiveSteps(optimizer), expected, TOLERANCE));

  test("follow a schedule", () => {
    const first = tk.sgd({ learningRate: (step) => tk.where(step.equal(0), 0.5, 0) });
    expectClose(
      fiveSteps(first),
      [1, -2].map((w) => w - 0.5 * (Math.sin(w) + w * Math.cos(w))),
      TOLERANCE,
    );
  });

  test("refuse gradients that do not match", async () => {
    const [optimizer, w] = [tk.sgd({ learningRate: 1 }), tk.zeros([2])];
    const update = (gradients: unknown) =>
      refusal(() => optimizer.update({ w }, gradients as never, optimizer.init({ w })));
    expect(await update({ v: w })).toBe(
      'shape: sgd: expected the structure {"w": tensor}, not {"v": tensor}; see parameters.w',
    );
    expect(await update({ w: tk.zeros([1]) })).toBe("shape: update: float32[2] has a gradient of float32[1]");
  });
});
