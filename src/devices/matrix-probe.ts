/** Whether a driver's matrix units can be trusted, by a product that a program might have. */

import { elementsOf, fetchDataSync, fromElements } from "../graph/data.ts";
import type { Source } from "../optimize/specialize.ts";
import { gpuDevice } from "../runtime/gpu/device.ts";
import type { VulkanGpu } from "../runtime/vulkan/driver.ts";
import { Compiled } from "../variants/compiled.ts";

/** More than one matrix along each axis. */
const [ROWS, DEPTH, COLUMNS] = [40, 24, 36];

/** Every sum is exact. One element is beyond float16, and must not be taken for the greatest that is not. */
const left = (row: number, term: number): number =>
  row === 3 && term === 5 ? 2 ** 17 : ((row * 7 + term * 3) % 11) - 5;
const right = (term: number, column: number): number => ((term * 5 + column * column) % 7) - 3;

const table = (rows: number, columns: number, at: (row: number, column: number) => number): number[] =>
  Array.from({ length: rows * columns }, (_, i) => at(Math.floor(i / columns), i % columns));

export function matrixUnitsAgree(gpu: VulkanGpu): boolean {
  const inputs = [
    fromElements("float32", [ROWS, DEPTH], table(ROWS, DEPTH, left)),
    fromElements("float32", [DEPTH, COLUMNS], table(DEPTH, COLUMNS, right)),
  ];
  const source: Source = {
    declared: inputs.map(({ shape }) => shape),
    expand: (g, factors) => g.emit({ kind: "contract", left: [0, 2], right: [2, 1], rank: 2, mayRound: true }, factors),
  };
  const expected = table(ROWS, COLUMNS, (row, column) =>
    table(1, DEPTH, (_, term) => left(row, term) * right(term, column)).reduce((sum, x) => sum + x),
  );
  const compiled = new Compiled(source, gpuDevice(gpu));
  try {
    const [result] = compiled.runSync(inputs, { threads: 1 });
    const actual = elementsOf(fetchDataSync(result));
    result.remote?.dispose();
    return expected.every((value, i) => actual[i] === value);
  } catch {
    // A driver that cannot compile the shader has no units for us.
    return false;
  } finally {
    compiled.dispose();
  }
}
