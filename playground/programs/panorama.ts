// Looks all around from the middle of a cube map.
import * as tk from "tensorkiln";

const [WIDTH, HEIGHT, SIZE] = [720, 360, 128];

// Six chequered faces: +X, −X, +Y, −Y, +Z and −Z.
const paints = tk.tensor([
  [226, 110, 60],
  [70, 160, 140],
  [150, 195, 240],
  [110, 100, 92],
  [235, 190, 90],
  [135, 110, 195],
]);
const square = tk.arange(SIZE).floorDivide(16);
const odd = square.add(square.expandDims(1)).remainder(2);
const shade = tk.sub(1, odd.mul(0.2)).expandDims(2);

export const inputs = {
  faces: paints.reshape([6, 1, 1, 3]).mul(shade),
  turn: tk.tensor(0.4),
};

export default ({ faces, turn }: typeof inputs) => {
  const longitude = tk.linspace(-Math.PI, Math.PI, WIDTH).add(turn);
  const latitude = tk.linspace(Math.PI / 2, -Math.PI / 2, HEIGHT);
  const x = latitude.cos().outer(longitude.sin());
  const y = latitude.sin().outer(longitude.onesLike());
  const z = latitude.cos().outer(longitude.cos());

  const colour = tk.sampleCubemap(faces, tk.stack([x, y, z], -1));
  return { picture: colour.astype("uint8") };
};
