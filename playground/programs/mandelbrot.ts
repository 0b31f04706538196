// Every pixel iterates z → z² + c. The loop is traced once,
// and then runs as generated code.
import * as tk from "tensorkiln";

const [WIDTH, HEIGHT, TRIPS] = [540, 360, 96];

export const inputs = {
  centre: tk.tensor([-0.65, 0]),
  span: tk.tensor(3.6),
};

export default ({ centre, span }: typeof inputs) => {
  const step = span.div(WIDTH);
  const along = (n: number) => step.mul(tk.arange(n).sub(n / 2));
  const re = along(WIDTH).add(centre.slice(0));
  const im = along(HEIGHT).add(centre.slice(1)).expandDims(1);

  const zero = tk.zeros([HEIGHT, WIDTH]);
  const { state } = tk.loop({
    init: { x: zero, y: zero, count: zero },
    count: TRIPS,
    body: ({ x, y, count }) => {
      const near = x.square().add(y.square()).less(256);
      const next = {
        x: tk.where(near, x.square().sub(y.square()).add(re), x),
        y: tk.where(near, x.mul(y).mul(2).add(im), y),
        count: count.add(near),
      };
      return { state: next };
    },
  });

  // How far a point flew gives the fraction of a trip.
  const flown = state.x.square().add(state.y.square());
  const trips = state.count.sub(flown.log2().log2()).add(3);
  const heat = tk.where(flown.less(256), 0, trips.div(40)).expandDims(2);
  const colour = heat.mul([5, 1.5, 0.7]).sub([0.15, 0.12, -0.06]).tanh();
  return { picture: colour.mul(255).astype("uint8") };
};
