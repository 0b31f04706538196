/** What a device hands to the pacer. A device only advances by a budget, and never decides when to pause. */

export interface Budget {
  /** Whether an abort or another run may be waiting, so that the work should ask `isSpent` more often. */
  readonly isUrgent: boolean;
  isSpent(): boolean;
}

export interface Work {
  /**
   * Goes on, by one step at least, until the budget is spent, and says whether it is done. Work that must wait for a GPU
   * gives a promise of the same.
   */
  advance(budget: Budget): boolean | Promise<boolean>;
  /** Goes on for a slice on another thread, which leaves the event loop free. Only `native` can. */
  readonly advanceElsewhere?: (isUrgent: boolean) => Promise<boolean>;
  /** Whether its threads take every core. */
  readonly usesEveryCore?: boolean;
  /** How long the same work took last time. The pacer reads and writes it. */
  readonly history?: { milliseconds: number };
  /** Whether the device's other runs wait until it is done. */
  readonly keepsDevice?: boolean;
  /** Lets go of what the work holds, if it is stopped part way. */
  abandon?(): void;
}

/** Work that can pause wherever a generator yields. Other runs wait for it, since they would often repeat it. */
export class Stepwise<Result> implements Work {
  readonly keepsDevice: boolean = true;
  /** It is there once the work is done. */
  result: Result | undefined;
  private readonly steps: Iterator<unknown, Result>;

  constructor(steps: Iterator<unknown, Result>) {
    this.steps = steps;
  }

  advance(budget: Budget): boolean {
    let step = this.steps.next();
    while (!step.done && !budget.isSpent()) step = this.steps.next();
    if (step.done) this.result = step.value;
    return step.done === true;
  }

  abandon(): void {
    this.steps.return?.();
  }
}
