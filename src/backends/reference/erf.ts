/** The error function to double precision, which JavaScript lacks. */

const TWO_OVER_ROOT_PI = 1.1283791670955126;
/** Below 1, the series' next term is under 1/20!, which is less than 2⁻⁶⁰. */
const SERIES_TERMS = 20;
/** From here on, 1 - erf(x) is less than half an ulp of 1. */
const SATURATION = 6;

export function erf(x: number): number {
  const magnitude = Math.abs(x);
  if (magnitude < 1) return maclaurin(x);
  return Math.sign(x) * (magnitude < SATURATION ? 1 - complement(magnitude) : 1);
}

/** 2/√π · Σ (-1)ⁿ x²ⁿ⁺¹ / (n!·(2n + 1)), smallest term first. */
function maclaurin(x: number): number {
  let sum = 0;
  for (let n = SERIES_TERMS; n >= 0; n--) sum = 1 / (2 * n + 1) - (sum * x * x) / (n + 1);
  return x * (TWO_OVER_ROOT_PI * sum);
}

/** erfc(x) = 2x/√π · exp(-x²) / (2x² + 1 - 1·2 / (2x² + 5 - 3·4 / (2x² + 9 - …))), for x ≥ 1. */
function complement(x: number): number {
  const square = x * x;
  // Cutting the fraction at depth n leaves an error of about exp(-4x√n).
  const depth = 8 + Math.ceil(100 / square);
  let tail = 0;
  for (let n = depth; n >= 1; n--) tail = ((2 * n - 1) * 2 * n) / (2 * square + 4 * n + 1 - tail);
  return (TWO_OVER_ROOT_PI * x * Math.exp(-square)) / (2 * square + 1 - tail);
}
