/** The free ranges of an address space, for first-fit allocation. */

export interface Range {
  start: number;
  end: number;
}

export class FreeList {
  /** Ascending, and never adjacent. */
  private readonly ranges: Range[] = [];

  /** The start of the lowest range that has this size, if any has. */
  take(size: number): number | undefined {
    const at = this.ranges.findIndex(({ start, end }) => end - start >= size);
    if (at < 0) return undefined;
    const { start, end } = this.ranges[at];
    if (start + size === end) this.ranges.splice(at, 1);
    else this.ranges[at].start += size;
    return start;
  }

  /** The size of the free range that ends here, or 0. */
  sizeBefore(end: number): number {
    const last = this.ranges.findLast((range) => range.end === end);
    return last ? end - last.start : 0;
  }

  /** Gives the free range that the range has become a part of. */
  add({ start, end }: Range): Readonly<Range> {
    const at = this.ranges.findLastIndex((range) => range.start < start) + 1;
    const [before, after] = [this.ranges[at - 1]?.end === start, this.ranges[at]?.start === end];
    const joined = { start: before ? this.ranges[at - 1].start : start, end: after ? this.ranges[at].end : end };
    this.ranges.splice(at - Number(before), Number(before) + Number(after), joined);
    return joined;
  }
}
