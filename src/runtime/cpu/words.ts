/** Eight-byte words in memory, as numbers. */

const HALF = 2 ** 32;

export class Words {
  readonly halves: Uint32Array;

  constructor({ buffer, byteOffset, length }: Uint8Array) {
    this.halves = new Uint32Array(buffer, byteOffset, length >> 2);
  }

  get(word: number): number {
    return this.halves[2 * word] + this.halves[2 * word + 1] * HALF;
  }

  set(word: number, value: number): void {
    this.halves[2 * word] = value;
    this.halves[2 * word + 1] = value / HALF;
  }

  bigint(word: number): bigint {
    return BigInt(this.halves[2 * word]) | (BigInt(this.halves[2 * word + 1]) << 32n);
  }
}
