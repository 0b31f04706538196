/** The routines, written plainly. The interpreter runs them here, and so does a GPU's host. */

import { countOf, elementsOf, fromElements, fromStorage, type Scalar, type TensorData } from "../../graph/data.ts";
import type { Routine } from "../../graph/routines.ts";
import { forest } from "./forest.ts";
import { fourier } from "./fourier.ts";

export function runRoutine(routine: Routine, inputs: readonly TensorData[]): TensorData[] {
  switch (routine.name) {
    case "argsort":
      return [argsort(inputs[0], routine.descending)];
    case "uniqueRows":
      return uniqueRows(inputs[0], routine.sorted);
    case "fourier":
      return [fourier(inputs[0], routine.inverse)];
    case "derived":
      return [{ ...inputs[0], bytes: inputs[0].bytes.slice() }];
    case "determinant":
      return [determinants(inputs[0])];
    case "nonMaxSuppression":
      return [nonMaxSuppression(inputs)];
    case "forest":
      return [forest(inputs, routine.greatest)];
  }
}

/** Orders numbers upwards, with NaN last. */
function ascending(a: Scalar, b: Scalar): number {
  if (a < b) return -1;
  return a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}

function argsort(x: TensorData, descending: boolean): TensorData {
  const [elements, length, direction] = [elementsOf(x), x.shape.at(-1) ?? 1, descending ? -1 : 1];
  const positions = new Int32Array(elements.length).map((_, i) => i % length);
  for (let start = 0; start < positions.length; start += length) {
    const row = positions.subarray(start, start + length);
    row.sort((i, j) => direction * ascending(elements[start + i], elements[start + j]) || i - j);
  }
  return fromStorage("int32", x.shape, positions);
}

function uniqueRows(x: TensorData, sorted: boolean): TensorData[] {
  const [elements, [count, width]] = [elementsOf(x), x.shape];
  const compare = (i: number, j: number): number => {
    for (let k = 0; k < width; k++) {
      const order = ascending(elements[i * width + k], elements[j * width + k]);
      if (order !== 0) return order;
    }
    return 0;
  };
  const firsts: number[] = [];
  const firstOf = new Int32Array(count);
  for (const row of [...firstOf.keys()].sort(compare)) {
    if (firsts.length === 0 || compare(firsts[firsts.length - 1], row) !== 0) firsts.push(row);
    firstOf[row] = firsts[firsts.length - 1];
  }
  if (!sorted) firsts.sort(ascending);
  const numberOf = new Int32Array(count);
  for (const [number, row] of firsts.entries()) numberOf[row] = number;
  const inverse = firstOf.map((row) => numberOf[row]);
  return [fromElements("int32", [firsts.length], firsts), fromStorage("int32", [count], inverse)];
}

const numbersOf = (x: TensorData): number[] => Array.from<Scalar, number>(elementsOf(x), Number);

/** By Gaussian elimination with partial pivoting. */
function determinants(x: TensorData): TensorData {
  const [elements, batch, size] = [numbersOf(x), x.shape.slice(0, -2), x.shape[x.shape.length - 1]];
  const results = Array.from({ length: countOf(batch) }, (_, matrix) => {
    const rows = Array.from({ length: size }, (_, i) =>
      elements.slice((matrix * size + i) * size, (matrix * size + i + 1) * size),
    );
    let product = 1;
    for (let k = 0; k < size && product !== 0; k++) {
      let pivot = k;
      for (let i = k + 1; i < size; i++) if (ascending(Math.abs(rows[i][k]), Math.abs(rows[pivot][k])) > 0) pivot = i;
      [rows[k], rows[pivot]] = [rows[pivot], rows[k]];
      product *= pivot === k ? rows[k][k] : -rows[k][k];
      for (const row of rows.slice(k + 1)) {
        const factor = row[k] / rows[k][k];
        for (let j = k; j < size; j++) row[j] -= factor * rows[k][j];
      }
    }
    return product;
  });
  return fromElements(x.dtype, batch, results);
}

function nonMaxSuppression(inputs: readonly TensorData[]): TensorData {
  const [corners, scores, [most], [overlapLimit], [scoreLimit]] = inputs.map(numbersOf);
  const [batches, classes, count] = inputs[1].shape;
  const low = (box: number, axis: number): number => Math.min(corners[4 * box + axis], corners[4 * box + 2 + axis]);
  const high = (box: number, axis: number): number => Math.max(corners[4 * box + axis], corners[4 * box + 2 + axis]);
  const side = (a: number, b: number, axis: number): number =>
    Math.max(Math.min(high(a, axis), high(b, axis)) - Math.max(low(a, axis), low(b, axis)), 0);
  const shared = (a: number, b: number): number => side(a, b, 0) * side(a, b, 1);
  // Rounded as the threshold is, so that an overlap of exactly the threshold does not exceed it.
  const overlap = (a: number, b: number): number =>
    Math.fround(shared(a, b) / (shared(a, a) + shared(b, b) - shared(a, b)));

  const rows: number[] = [];
  for (let list = 0; list < batches * classes; list++) {
    const [batch, own] = [Math.floor(list / classes), scores.slice(list * count, (list + 1) * count)];
    const kept: number[] = [];
    for (const box of [...own.keys()].filter((i) => own[i] > scoreLimit).sort((i, j) => ascending(own[j], own[i]))) {
      if (kept.length >= most) break;
      if (kept.some((other) => overlap(batch * count + box, batch * count + other) > overlapLimit)) continue;
      kept.push(box);
      rows.push(batch, list % classes, box);
    }
  }
  return fromElements("int64", [rows.length / 3, 3], rows);
}
