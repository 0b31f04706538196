/**
 * A cache that keeps the entries used most recently.
 *
 * A hit only stamps its entry. Moving it to the end of the map instead makes V8 rebuild the map's table again and again
 * in the old generation, and a loop's memory then climbs for a long time between collections.
 */

export class Recent<Entry> {
  private readonly slots: Map<string, { readonly entry: Entry; used: number }> = new Map();
  private readonly capacity: number;
  private readonly release: (entry: Entry) => void;
  private clock = 0;

  constructor(capacity: number, release: (entry: Entry) => void = () => {}) {
    this.capacity = capacity;
    this.release = release;
  }

  get(key: string): Entry | undefined {
    const slot = this.slots.get(key);
    if (slot) slot.used = ++this.clock;
    return slot?.entry;
  }

  add(key: string, entry: Entry): Entry {
    // Making room for several at once spreads the cost of sorting.
    if (this.slots.size >= this.capacity) this.trim(Math.floor(this.capacity * 0.875));
    this.slots.set(key, { entry, used: ++this.clock });
    return entry;
  }

  /** Releases the stalest entries until `count` are left. */
  trim(count: number): void {
    for (const [key, { entry }] of [...this.slots].sort(([, a], [, b]) => b.used - a.used).slice(count)) {
      this.slots.delete(key);
      this.release(entry);
    }
  }
}
