/** Eight-byte words in memory, as numbers. */

const HALF = 2 ** 32;

export class Words {
  private readonly bytes: () => Uint8Array;
  private view: Uint32Array = new Uint32Array(0);

  constructor(bytes: () => Uint8Array) {
    this.bytes = bytes;
  }

  /** Growing a Wasm memory that is not shared empties every view of it. */
  get halves(): Uint32Array {
    if (this.view.length === 0) {
      const { buffer, byteOffset, length } = this.bytes();
      this.view = new Uint32Array(buffer, byteOffset, length >> 2);
    }
    return this.view;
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
