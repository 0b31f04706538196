/**
 * Turns a cube map into a 360° panorama. The faces are six pictures (+X, −X, +Y, −Y, +Z, −Z: right, left, top, bottom,
 * front, back), or else are ray-traced here.
 */

import { Command } from "commander";
import sharp from "sharp";
import * as tk from "tensorkiln";

const DRAWN_SIZE = 512;

const command = new Command("panorama")
  .argument("[faces...]", "six square pictures of one size: right, left, top, bottom, front, back")
  .option("--output <file>", "where to save the picture", "panorama.png")
  .option("--width <pixels>", "the picture's width, which is twice its height", "2048")
  .option("--save <file>", "also save the program, as .onnx or .tkp")
  .option("--device <name>", "where to compute it", "cpu")
  .parse();
const { output, device, save } = command.opts<{ output: string; device: string; save?: string }>();
const width = Number(command.opts().width);

/** The centres of `count` pixels, from -1 to 1. */
const centres = (count: number): tk.Tensor => tk.arange(count).mul(2).add(1).div(count).sub(1);

/** Each pixel's direction: longitude runs across, with +Z in the middle, and latitude down from +Y. */
function panorama(faces: tk.Tensor): tk.Tensor {
  const longitude = centres(width).mul(Math.PI);
  const latitude = centres(width / 2)
    .mul(-Math.PI / 2)
    .expandDims(1);
  const components = [latitude.cos().mul(longitude.sin()), latitude.sin(), latitude.cos().mul(longitude.cos())];
  const directions = tk.stack(
    components.map((component) => component.broadcastTo([width / 2, width])),
    -1,
  );
  return tk.sampleCubemap(faces, directions).round().astype("uint8");
}

/** The colour that a ray from the origin sees: a chequered floor under a sky, and a ring of balls. */
function scene(rays: tk.Tensor): tk.Tensor {
  const [x, y, z] = rays.split([1, 1, 1], -1);
  const [sun, haze] = [tk.tensor([0.48, 0.6, -0.64]), tk.tensor([225, 230, 235])];
  const along = (a: tk.Tensor, b: tk.Tensor): tk.Tensor => a.mul(b).sum(-1, { keepdims: true });
  const blend = (from: tk.Tensor, to: tk.TensorLike, share: tk.Tensor): tk.Tensor =>
    from.add(tk.sub(to, from).mul(share));

  const sky = blend(blend(haze, [50, 110, 205], y.abs().sqrt()), [255, 250, 220], along(rays, sun).relu().pow(300));
  const odd = x.div(y).floor().add(z.div(y).floor()).remainder(2);
  const floor = blend(haze, blend(tk.tensor([60, 65, 75]), [215, 205, 185], odd), tk.div(0.15, y).exp());
  let colour = tk.where(y.less(0), floor, sky);
  for (let ball = 0; ball < 7; ball++) {
    const angle = (2 * Math.PI * ball) / 7;
    const centre = tk.tensor([4 * Math.sin(angle), 0, 4 * Math.cos(angle)]);
    const nearest = along(rays, centre);
    const overlap = nearest.square().sub(4 ** 2 - 1);
    const normal = rays.mul(nearest.sub(overlap.relu().sqrt())).sub(centre);
    const paint = [0, 1, 2].map((channel) => 150 + 105 * Math.cos(angle - (2 * Math.PI * channel) / 3));
    const lit = along(normal, sun).mul(0.4).add(0.6).mul(paint);
    colour = tk.where(overlap.greater(0).logicalAnd(nearest.greater(0)), lit, colour);
  }
  return colour;
}

function drawFaces(): tk.Tensor {
  const s = centres(DRAWN_SIZE).broadcastTo([DRAWN_SIZE, DRAWN_SIZE]);
  const [down, one] = [s.matrixTranspose(), s.onesLike()];
  const faces = [
    [one, down.neg(), s.neg()],
    [one.neg(), down.neg(), s],
    [s, one, down],
    [s, one.neg(), down.neg()],
    [s, down.neg(), one],
    [s.neg(), down.neg(), one.neg()],
  ];
  const rays = tk.stack(faces.map((components) => tk.stack(components, -1)));
  return scene(rays.div(rays.norm(-1, { keepdims: true })));
}

async function readFaces(paths: readonly string[]): Promise<tk.Tensor> {
  if (paths.length !== 6) throw new Error(`a cube map has six faces, not ${paths.length}`);
  const faces: tk.Tensor[] = [];
  for (const path of paths) {
    const picture = sharp(path).autoOrient().flatten().toColourspace("srgb");
    const { data, info } = await picture.raw().toBuffer({ resolveWithObject: true });
    const size = faces[0]?.shape[0] ?? info.height;
    if (info.width !== size || info.height !== size)
      throw new Error(`${path} is ${info.width}×${info.height}, and must be ${size}×${size}`);
    faces.push(tk.tensor(data, { shape: [size, size, 3] }));
  }
  return tk.stack(faces);
}

try {
  if (!(width > 0 && width % 2 === 0)) throw new Error("the width must be a positive even number");
  await tk.useDevice(device);
  const faces = command.args.length > 0 ? await readFaces(command.args) : drawFaces();
  const pixels = await tk.jit(panorama)(faces).data();
  await sharp(pixels as Uint8Array, { raw: { width, height: width / 2, channels: 3 } }).toFile(output);
  console.log(`Saved ${output}: ${width}×${width / 2}, from faces of ${faces.shape[1]}×${faces.shape[2]}.`);
  if (save)
    await tk
      .trace((given) => ({ pixels: panorama(given.faces) }), { faces: { shape: faces.shape, dtype: faces.dtype } })
      .save(save);
} catch (error) {
  command.error(`error: ${(error as Error).message}`);
}
