/** Numbers for strings, so that compiled code can move them, compare them and look them up as integers. */

import { countOf, elementsOf, fromStorage, type TensorData } from "../../graph/data.ts";

/** Equal strings have one number. The empty string's is 0, which operators pad with. */
export class StringTable {
  private readonly numbers: Map<string, number> = new Map();
  private readonly strings: string[] = [];
  private readonly base: StringTable | undefined;
  private readonly first: number;

  /** A run's table goes on from that of its model's own strings, which must not grow afterward. */
  constructor(base?: StringTable) {
    this.base = base;
    this.first = base?.strings.length ?? 0;
    this.numberOf("");
  }

  numberOf(text: string): number {
    const known = this.base?.numbers.get(text) ?? this.numbers.get(text);
    if (known !== undefined) return known;
    this.numbers.set(text, this.first + this.strings.length);
    return this.first + this.strings.push(text) - 1;
  }

  encode(shape: readonly number[], strings: readonly string[]): TensorData {
    const halves = new Uint32Array(2 * countOf(shape));
    for (let i = 0; i < strings.length; i++) halves[2 * i] = this.numberOf(strings[i]);
    return fromStorage("int64", shape, halves);
  }

  decode(data: TensorData): string[] {
    return Array.from<number | bigint, string>(elementsOf(data), (number) => this.stringOf(Number(number)));
  }

  private stringOf(number: number): string {
    return (number < this.first ? this.base?.strings[number] : this.strings[number - this.first]) ?? "";
  }
}
