/** Long work that says where it can pause, so that an awaited run leaves the event loop free while it is done. */

/** It may be dropped at any pause, and any other work may happen there. */
export type Stages<Result = void> = Generator<void, Result, unknown>;

/** Does the work with no pause. */
export function atOnce<Result>(stages: Stages<Result>): Result {
  for (;;) {
    const step = stages.next();
    if (step.done) return step.value;
  }
}

/** `map`, with a pause after each item and wherever its work has one. */
export function* mapInStages<Item, Result>(
  items: Iterable<Item>,
  work: (item: Item) => Stages<Result>,
): Stages<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    results.push(yield* work(item));
    yield;
  }
  return results;
}

/** `map`, with a pause after each item. */
export function* mapPausing<Item, Result>(
  items: readonly Item[],
  work: (item: Item, position: number) => Result,
): Stages<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    results.push(work(item, results.length));
    yield;
  }
  return results;
}
