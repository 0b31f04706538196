/** A cache that keeps the entries used most recently. */

export class Recent<Entry> {
  /** A map iterates in the order of insertion, so its first entry is the stalest. */
  private readonly entries: Map<string, Entry> = new Map();
  private readonly capacity: number;
  private readonly release: (entry: Entry) => void;

  constructor(capacity: number, release: (entry: Entry) => void = () => {}) {
    this.capacity = capacity;
    this.release = release;
  }

  get(key: string): Entry | undefined {
    const entry = this.entries.get(key);
    if (entry !== undefined && this.entries.delete(key)) this.entries.set(key, entry);
    return entry;
  }

  add(key: string, entry: Entry): Entry {
    this.trim(this.capacity - 1);
    this.entries.set(key, entry);
    return entry;
  }

  /** Releases the stalest entries until `count` are left. */
  trim(count: number): void {
    for (const [key, entry] of this.entries) {
      if (this.entries.size <= count) break;
      this.entries.delete(key);
      this.release(entry);
    }
  }
}
