import { expect, test } from "vitest";
import { openDevice } from "../../src/devices/devices.ts";
import { elementsOf } from "../../src/graph/data.ts";
import { loadModel } from "../../src/program/read.ts";
import { Runner } from "../../src/program/runner.ts";
import { CPU_DEVICES } from "../devices.ts";
import { tensor } from "../onnx/write.ts";
import { bert, negation } from "./models.ts";

const open = async (model, device) => new Runner(await loadModel(model), openDevice(device), 2);

/** The last two tokens of the batch are padding. */
const tokens = (batch, length) =>
  [(i) => (7 * i) % 50, (i) => Number(i < batch * length - 2), (i) => i % 2].map((element) =>
    tensor("int64", [batch, length], element),
  );

test.each(CPU_DEVICES.filter((device) => device !== "reference"))(
  "on %s, one compilation of BERT serves every length from 4 to 128, and one more every batch",
  async (device) => {
    const [runner, reference] = [await open(bert(), device), await open(bert(), "reference")];
    const expectRight = (batch, length) => {
      const [actual, expected] = [runner, reference].map((side) => elementsOf(side.runSync(tokens(batch, length))[0]));
      expect(actual).toHaveLength(batch * length * 16);
      expect(Math.max(...Array.from(actual, (x, i) => Math.abs(x - expected[i])))).toBeLessThan(1e-4);
    };
    for (let length = 4; length <= 128; length++) {
      expect(runner.runSync(tokens(1, length))[0].shape).toEqual([1, length, 16]);
    }
    for (const length of [4, 5, 17, 67]) expectRight(1, length);
    expect(runner.compiled.compilations).toBe(1);
    expectRight(2, 9);
    expectRight(5, 7);
    expect(runner.compiled.compilations).toBe(2);
    runner.dispose();
  },
);

test("a loop of awaited runs lets a timer fire", async () => {
  const runner = await open(negation(), "cpu");
  let fired = false;
  setTimeout(() => {
    fired = true;
  });
  for (let runs = 0; !fired && runs < 1e6; runs++) await runner.run([tensor("float32", [1], [1])]);
  expect(fired).toBe(true);
});
