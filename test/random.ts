/** A seeded source of random choices, for property tests. */

export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = Math.imul(seed, 0x2c1b3c6d);
  }

  /** 32 bits: a Weyl sequence through an integer hash. */
  bits(): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    let x = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad);
    x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
    return (x ^ (x >>> 15)) >>> 0;
  }

  real(least = 0, greatest = 1): number {
    return least + ((this.bits() + this.bits() / 2 ** 32) / 2 ** 32) * (greatest - least);
  }

  /** Both ends are included. */
  integer(least: number, greatest: number): number {
    return least + (this.bits() % (greatest - least + 1));
  }

  chance(probability: number): boolean {
    return this.bits() < probability * 2 ** 32;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.integer(0, choices.length - 1)];
  }

  shuffled<T>(items: readonly T[]): T[] {
    const keyed = items.map((item) => ({ item, key: this.bits() }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }
}
