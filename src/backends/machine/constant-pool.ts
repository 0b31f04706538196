/** The constants that a module's code reads from memory, each stored once, after the code. */

import { type Label, type Line, label, type Memory, memory } from "./assembly.ts";

export class ConstantPool {
  private readonly entries: Map<string, { label: Label; bytes: Uint8Array }> = new Map();

  /** The constant whose 32-bit lanes are `lanes`. */
  lanes(lanes: readonly number[]): Memory {
    const key = lanes.join();
    let entry = this.entries.get(key);
    if (!entry) {
      entry = { label: label(`constant${this.entries.size}`), bytes: new Uint8Array(Int32Array.from(lanes).buffer) };
      this.entries.set(key, entry);
    }
    return memory(entry.label, 0, 32 * lanes.length);
  }

  /** Widest first, so that each is aligned to its own width. */
  lines(): Line[] {
    const entries = [...this.entries.values()].sort((a, b) => b.bytes.length - a.bytes.length);
    return [
      { kind: "align", bytes: 64 },
      ...entries.flatMap(({ label, bytes }): Line[] => [label, { kind: "data", bytes }]),
    ];
  }
}
