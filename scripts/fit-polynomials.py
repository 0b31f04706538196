"""Derives the constants of src/lower/math with mpmath.

    python3 scripts/fit-polynomials.py > src/lower/math/coefficients.ts && npx biome format --write src/lower/math
"""

import math

from mpmath import mp, mpf

mp.prec = 400

POINTS = 200
ITERATIONS = 30


def rounded(value, bits):
    with mp.workprec(bits):
        return +value


def fit(target, weight, low, high, degree, bits):
    """The polynomial with `bits`-bit coefficients that nearly minimises max |weight·(p - target)|, and that maximum.

    Lawson's iteration reweights a least-squares fit until it is minimax. The coefficients are then rounded lowest
    first, and those above are fitted again each time, so that they make up for the rounding.
    """
    middle, radius = (mpf(low) + high) / 2, (mpf(high) - low) / 2
    xs = [middle + radius * mp.cospi((i + mpf(0.5)) / POINTS) for i in range(POINTS)]
    ys, weights = [target(x) for x in xs], [weight(x) for x in xs]
    powers = [[x**k for x in xs] for k in range(2 * degree + 1)]

    def solve(emphasis, fixed):
        squares = [e * w * w for e, w in zip(emphasis, weights)]
        moments = [mp.fdot(squares, row) for row in powers]
        weighted = [s * y for s, y in zip(squares, ys)]
        free = range(len(fixed), degree + 1)
        right = [mp.fdot(weighted, powers[i]) - mp.fdot(fixed, moments[i:]) for i in free]
        return fixed + list(mp.lu_solve([[moments[i + j] for j in free] for i in free], right))

    def errors(coefficients):
        return [abs(w * (mp.polyval(coefficients[::-1], x) - y)) for x, y, w in zip(xs, ys, weights)]

    emphasis = [mpf(1)] * POINTS
    for _ in range(ITERATIONS):
        missed = errors(solve(emphasis, []))
        emphasis = reweigh(emphasis, missed)
    fixed = []
    for k in range(degree + 1):
        fixed.append(rounded(solve(emphasis, fixed)[k], bits))
    return fixed, max(errors(fixed))


def reweigh(emphasis, missed):
    total = mp.fdot(emphasis, missed)
    return [e * m / total for e, m in zip(emphasis, missed)]


def series(term):
    """Sums a power series, where the closed form would cancel near 0."""
    return lambda x: mp.fsum(term(k) * x**k for k in range(40))


def polynomials(single):
    """Each polynomial's target, the weight that turns its error into the function's relative error, range and degree."""
    pick = lambda first, second: first if single else second
    root, ln2 = mp.sqrt, mp.ln2
    exp_tail = series(lambda k: 1 / mp.factorial(k + 2))
    # The margins cover an argument that was reduced by the wrong multiple, next to a tie.
    half, quarter_turn = 0.501 * ln2, (1.002 * mp.pi / 4) ** 2
    log_range = 1.001 * (3 - 2 * root(2)) ** 2
    return {
        "exp": (exp_tail, lambda r: r * r / mp.exp(r), -2 * half, 2 * half, pick(5, 11)),
        "expm1": (exp_tail, lambda r: r * r / mp.expm1(r), -half, half, pick(4, 10)),
        "log": (series(lambda k: mpf(2) / (2 * k + 3)), lambda z: z / 2, 0, log_range, pick(2, 6)),
        "sin": (series(lambda k: -((-1) ** k) / mp.factorial(2 * k + 3)), lambda z: z, 0, quarter_turn, pick(2, 5)),
        "cos": (series(lambda k: -((-1) ** k) / mp.factorial(2 * k + 2)), lambda z: z, 0, quarter_turn, pick(3, 6)),
        "atan": (lambda z: (mp.atan(root(z)) / root(z) - 1) / z, lambda z: z, 0, 1, pick(7, 19)),
        "erf": (
            lambda a: -mp.log(mp.erfc(a)) / a - 1,
            lambda a: a * mp.erfc(a) / mp.erf(a),
            0,
            pick(4, 6),
            pick(7, 24),
        ),
    }


def pieces(value, widths):
    """Numbers of the given widths in bits, greatest first, whose sum is nearly `value`."""
    found = []
    for bits in widths:
        found.append(rounded(value - mp.fsum(found), bits))
    return found


def spell(values, bits):
    digits = lambda value: repr(float(value)) if bits == 53 else repr(float(f"{float(value):.9g}"))
    return f"[{', '.join(map(digits, values))}]"


def print_polynomial(prefix, suffix, bits, *problem):
    coefficients, error = fit(*problem, bits)
    print(f"// Relative error 2^{math.log2(error):.1f}.\n{prefix}{spell(coefficients, bits)}{suffix}")


def print_table(name, bits, exponent_bits, turn_bits):
    print(f"\nexport const {name}: Coefficients = {{")
    for key, problem in polynomials(bits == 24).items():
        print_polynomial(f"{key}: ", ",", bits, *problem)
    print(f"ln2: {spell(pieces(mp.ln2, [bits - exponent_bits, bits]), bits)},")
    print(f"halfPi: {spell(pieces(mp.pi / 2, 3 * [bits - turn_bits] + [bits]), bits)},")
    print(f"turnBits: {turn_bits},\n}};")


print("""/** Written by scripts/fit-polynomials.py. A polynomial lists its constant term first. */

// biome-ignore-all lint/suspicious/noApproximativeNumericConstant: the pieces of a constant are close to it.

export interface Coefficients {
  /** eʳ = 1 + r + r²·P(r) for |r| ≤ ln 2. */
  readonly exp: readonly number[];
  /** eʳ - 1 = r + r²·P(r) for |r| ≤ ½ ln 2. */
  readonly expm1: readonly number[];
  /** ln((1 + s) / (1 - s)) = 2s + s³·P(s²) for |s| ≤ 3 - 2√2. */
  readonly log: readonly number[];
  /** sin r = r + r³·P(r²) for |r| ≤ π/4. */
  readonly sin: readonly number[];
  /** cos r = 1 + r²·P(r²) for |r| ≤ π/4. */
  readonly cos: readonly number[];
  /** atan t = t + t³·P(t²) for |t| ≤ 1. */
  readonly atan: readonly number[];
  /** -ln(1 - erf a) = a + a·P(a), until erf a rounds to 1. */
  readonly erf: readonly number[];
  /** ln 2 as a sum. The first piece times any exponent is exact. */
  readonly ln2: readonly number[];
  /** π/2 as a sum. Each piece but the last, times an integer of `turnBits` bits, is exact. */
  readonly halfPi: readonly number[];
  readonly turnBits: number;
}""")
print_table("SINGLE_COEFFICIENTS", 24, 8, 11)
print_table("DOUBLE_COEFFICIENTS", 53, 11, 20)

print("\n/** ln((1 + s) / (1 - s)) = 2s + ⅔s³ + s⁵·P(s²) for |s| ≤ 3 - 2√2, beyond double precision. */")
log_tail = series(lambda k: mpf(2) / (2 * k + 5))
print_polynomial("export const LOG_TAIL: readonly number[] = ", ";", 53, log_tail, lambda z: z * z / 2, 0, 0.0295, 7)

WORD_BITS, WORDS = 60, 20
with mp.workprec(WORD_BITS * (WORDS + 1)):
    fraction = int(mp.ldexp(2 / mp.pi, WORD_BITS * WORDS))
words = [(fraction >> (WORD_BITS * i)) % 2**WORD_BITS for i in reversed(range(WORDS + 1))]
print(f"\n/** 2/π in base 2^{WORD_BITS}, from its integer part on. */")
print(f"export const TWO_OVER_PI: readonly bigint[] = [{', '.join(f'{word:#017x}n' for word in words)}];")
