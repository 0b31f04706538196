/**
 * `npm run check:memory`: training in one synchronous loop, with no `dispose`, holds memory flat. No finalizer runs in
 * such a loop, so this fails if anything waits for one. Each case has a process of its own.
 */

import { spawnSync } from "node:child_process";
import * as tk from "tensorkiln";

const STEPS = 100_000;
const MAX_GROWTH = 0.1;
const SAMPLES = 100;

/** Gives the resident memory at even intervals, and the last loss. */
function train(compiled: boolean): { resident: number[]; loss: number } {
  const [first, second] = tk.random.split(tk.random.key(0));
  let parameters = {
    hidden: tk.random.normal(first, [4, 16], { std: 0.5 }),
    output: tk.random.normal(second, [16], { std: 0.2 }),
  };
  const optimizer = tk.adamW();
  const error = ({ hidden, output }: typeof parameters, x: tk.Tensor): tk.Tensor =>
    x.matmul(hidden).tanh().matmul(output).sub(x.sum(1).sin()).square().mean();
  const step = (p: typeof parameters, state: tk.OptimizerState, x: tk.Tensor) => {
    const [value, gradients] = tk.valueAndGrad(error)(p, x);
    return [value, ...optimizer.update(p, gradients, state)] as const;
  };
  const run = compiled ? tk.jit(step) : step;

  const resident: number[] = [];
  let [loss, state] = [tk.tensor(0), optimizer.init(parameters)];
  for (let i = 1; i <= STEPS; i++) {
    const batch = Float32Array.from({ length: 32 }, (_, j) => Math.sin((i + 1) * (j + 1) ** 2) / 2);
    [loss, parameters, state] = run(parameters, state, tk.tensor(batch, { shape: [8, 4] }));
    if (i % (STEPS / SAMPLES) === 0) resident.push(process.memoryUsage.rss());
  }
  return { resident, loss: Number(loss) };
}

const [device, mode] = process.argv.slice(2);
if (device === undefined) {
  for (const args of ["native", "wasm"].flatMap((name) => ["jit", "eager"].map((how) => [name, how]))) {
    const { status } = spawnSync(process.execPath, [...process.execArgv, process.argv[1], ...args], {
      stdio: "inherit",
    });
    if (status !== 0) process.exitCode = 1;
  }
} else {
  await tk.useDevice(device);
  const { resident, loss } = train(mode === "jit");
  const [early, peak] = [Math.max(...resident.slice(0, SAMPLES / 10)), Math.max(...resident)];
  const growth = peak / early - 1;
  const figures = `${(early / 1e6).toFixed(0)} MB after a tenth, then ${(100 * growth).toFixed(1)}% more at most`;
  console.log(`${device}, ${mode}: ${STEPS} steps, ${figures}; the loss is ${loss.toExponential(1)}`);
  if (!(growth < MAX_GROWTH && loss < 0.01)) process.exitCode = 1;
}
