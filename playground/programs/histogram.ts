// Counts points into bins. The arithmetic that finds
// each point's bin fuses into the scatter.
import * as tk from "tensorkiln";

const [COUNT, BINS] = [200_000, 96];

const [first, second] = tk.random.split(tk.random.key(7));
const angle = tk.random.uniform(first, [COUNT], { high: 12 });
const spiral = tk.stack([angle.cos(), angle.sin()]).mul(angle.div(14));
const noise = tk.random.normal(second, [2, COUNT], { std: 0.045 });

export const inputs = { points: spiral.add(noise) };

export default ({ points }: typeof inputs) => {
  const bins = points.add(1).mul(BINS / 2);
  const [x, y] = tk.unstack(bins.clip(0, BINS - 1).astype("int32"));

  const cells = y.mul(BINS).add(x);
  const grid = tk.zeros([BINS * BINS]).scatterAdd(0, cells, 1);
  const density = grid.reshape([BINS, BINS]);
  return { density: density.sqrt(), histogram: density.sum(0) };
};
