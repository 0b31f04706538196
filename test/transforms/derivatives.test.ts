import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { Random } from "../random.ts";
import { CATALOGUE, CONTROL, draw, drawSizes, type Entry, INDEXING, toTensors } from "../tensor/catalogue.ts";
import { COMPILED_DEVICES, expectClose, numbers, onDevices } from "../tensor/harness.ts";

const STEP = 1e-6;

/** An entry as a function of its float inputs alone, at a random point, with a random direction. */
function setUp(entry: Entry) {
  const random = new Random(3);
  const sizes = drawSizes(random, 2, 4);
  const inputs = toTensors(draw(entry, random, sizes, "float64"));
  const floats = (tensors: tk.Tensor[]) => tensors.filter(({ dtype }) => dtype === "float64");
  const point = floats(inputs);
  const f = (xs: tk.Tensor[]) => entry.run(...inputs.map((x) => xs[point.indexOf(x)] ?? x)).astype("float64");
  const weighted = (y: tk.Tensor) =>
    y
      .flatten()
      .mul(tk.arange(y.flatten().size(0), { dtype: "float64" }).cos())
      .sum();
  return {
    f,
    loss: (xs: tk.Tensor[]) => weighted(f(xs)),
    point,
    direction: floats(toTensors(draw(entry, random, sizes, "float64"))),
  };
}

function centralDifference(f: (xs: tk.Tensor[]) => tk.Tensor, point: tk.Tensor[], direction: tk.Tensor[]): tk.Tensor {
  const at = (step: number) => f(point.map((x, i) => x.add(direction[i].mul(step))));
  return at(STEP)
    .sub(at(-STEP))
    .div(2 * STEP);
}

const inner = (a: tk.Tensor[], b: tk.Tensor[]) => a.map((x, i) => x.mul(b[i]).sum()).reduce((x, y) => x.add(y));

function agreesWithFiniteDifferences(entries: Record<string, Entry>, secondOrder: boolean): void {
  test.each(Object.entries(entries).filter(([, { inputs }]) => /\b[fpu]\[/.test(inputs)))("%s", (_, entry) => {
    const { f, loss, point, direction } = setUp(entry);
    const slope = (xs: tk.Tensor[]) => inner(tk.grad(loss)(xs), direction);
    expectClose(tk.jvp(f, [point], [direction])[1], centralDifference(f, point, direction), 1e-6);
    expectClose(slope(point), centralDifference(loss, point, direction), 1e-6);
    if (!secondOrder) return;
    const curvature = centralDifference(tk.jit(slope), point, direction);
    expectClose(inner(tk.grad(slope)(point), direction), curvature, 1e-5);
    expectClose(tk.jvp(slope, [point], [direction])[1], curvature, 1e-5);
  });
}

onDevices("first and second derivatives", () => agreesWithFiniteDifferences(CATALOGUE, true), ["reference"]);
onDevices("derivatives", () => agreesWithFiniteDifferences({ ...INDEXING, ...CONTROL }, false), COMPILED_DEVICES);

onDevices("where finite differences cannot tell", () => {
  const gradient = (f: (x: tk.Tensor) => tk.Tensor, x: tk.Literal) =>
    numbers(tk.grad((y: tk.Tensor) => f(y).sum())(tk.tensor(x)));

  test("ties share the gradient equally", () => {
    expect(gradient((x) => x.max(), [3, 1, 3])).toEqual([0.5, 0, 0.5]);
    expect(gradient((x) => x.minimum([1, 5]), [1, 2])).toEqual([0.5, 1]);
  });

  test("relu passes none at zero, and stopGradient none at all", () => {
    expect(gradient((x) => x.relu(), [-1, 0, 1])).toEqual([0, 0, 1]);
    expect(gradient((x) => x.mul(x.stopGradient()), [3, 4])).toEqual([3, 4]);
  });

  test("products and powers are right at zero", () => {
    expect(gradient((x) => x.prod(), [2, 0, 3])).toEqual([0, 6, 0]);
    expect(gradient((x) => x.cumprod(), [2, 0, 3])).toEqual([1, 8, 0]);
    expect(gradient((x) => x.pow([0, 1, 3]), [0, 0, 0])).toEqual([0, 1, 0]);
    expect(gradient((x) => tk.pow(0, x), [2])).toEqual([0]);
  });

  test("a branch that is not taken adds no NaN", () => {
    expect(
      gradient(
        (x) =>
          tk.cond(
            x.greater(0),
            () => x.sqrt(),
            () => x.mul(3),
          ),
        -4,
      ),
    ).toEqual([3]);
  });

  test("a loop of no trips is the identity", () => {
    expect(
      gradient(
        (x) =>
          tk.whileLoop(
            (y) => y.sum().less(0),
            (y) => y.mul(x),
            x,
          ),
        [1, 2],
      ),
    ).toEqual([1, 1]);
  });
});
