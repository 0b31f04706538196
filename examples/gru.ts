/**
 * A GRU learns the adding problem: a sequence of numbers has two that are marked, and the answer is their sum. The whole
 * step, with the loop over time, its gradient and the optimiser, is one compiled program.
 */

import * as tk from "tensorkiln";

const LENGTH = 24;
const BATCH = 32;
const HIDDEN = 24;
const STEPS = 1000;

/** Inputs are [time, batch, 2]: a number, and whether it is marked. One mark falls in each half. */
function examples(key: tk.Tensor): { inputs: tk.Tensor; sums: tk.Tensor } {
  const [forNumbers, forMarks] = tk.random.split(key);
  const numbers = tk.random.uniform(forNumbers, [LENGTH, BATCH]);
  const marked = tk.random
    .randint(forMarks, [2, BATCH], 0, LENGTH / 2)
    .add(tk.tensor([[0], [LENGTH / 2]], { dtype: "int32" }));
  const marks = tk.zeros([LENGTH, BATCH]).scatter(0, marked, 1);
  return { inputs: tk.stack([numbers, marks], -1), sums: numbers.gather(0, marked).sum(0) };
}

const [dataKey, ...keys] = tk.random.split(tk.random.key(0), 4);
const weights = (key: tk.Tensor, shape: number[]): tk.Tensor => tk.random.normal(key, shape, { std: shape[0] ** -0.5 });

let parameters = {
  input: weights(keys[0], [2, 3 * HIDDEN]),
  recurrent: weights(keys[1], [HIDDEN, 3 * HIDDEN]),
  bias: tk.zeros(3 * HIDDEN),
  readout: weights(keys[2], [HIDDEN]),
};
type Parameters = typeof parameters;

function predict({ input, recurrent, bias, readout }: Parameters, inputs: tk.Tensor): tk.Tensor {
  const { state } = tk.loop({
    init: tk.zeros([inputs.size(1), HIDDEN]),
    over: { x: inputs.matmul(input).add(bias) },
    body: (h, { x }) => {
      const [fromInput, fromState] = [x.chunk(3, -1), h.matmul(recurrent).chunk(3, -1)];
      const [reset, update] = [0, 1].map((gate) => fromInput[gate].add(fromState[gate]).sigmoid());
      const candidate = fromInput[2].add(reset.mul(fromState[2])).tanh();
      return { state: candidate.add(update.mul(h.sub(candidate))) };
    },
  });
  return state.matmul(readout);
}

const optimizer = tk.adamW({ learningRate: (step) => tk.sub(1, step.div(STEPS)).mul(0.02) });
const train = tk.jit(
  (p: Parameters, state: tk.OptimizerState) => {
    const { inputs, sums } = examples(tk.random.foldIn(dataKey, state.step));
    const [error, gradients] = tk.valueAndGrad((q: Parameters) => predict(q, inputs).sub(sums).square().mean())(p);
    return [error, ...optimizer.update(p, gradients, state)] as const;
  },
  { donate: [0, 1] },
);

console.log("Always answering 1 has a mean squared error of 0.167. Each step draws new sequences.");
let state = optimizer.init(parameters);
for (let step = 1; step <= STEPS; step++) {
  let error: tk.Tensor;
  [error, parameters, state] = train(parameters, state);
  if (step % 200 === 0) console.log(`step ${step}: mean squared error ${Number(error).toFixed(4)}`);
}

// A name that ends in .onnx or .tkp may follow the command.
if (process.argv[2])
  await tk
    .trace(({ inputs }) => ({ sums: predict(parameters, inputs) }), { inputs: { shape: ["time", "batch", 2] } })
    .save(process.argv[2]);
