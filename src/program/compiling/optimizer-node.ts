/**
 * V8 optimises hot functions on other threads, at a cost of about as much processor time as a model takes to compile, and
 * most of them are ready too late to help. With few cores that time is taken from the compiler itself.
 */

import { availableParallelism } from "node:os";

/** With this many, V8's threads have cores of their own. */
const AMPLE_CORES = 5;

/**
 * Keeps V8 from optimising this thread's code, and no other's, until the result is called. The inspector's protocol
 * promises that effect of precise coverage. V8's own flags would hold for the whole process.
 */
export function suspendOptimizer(): () => void {
  try {
    if (availableParallelism() >= AMPLE_CORES) return () => {};
    const session = new (process.getBuiltinModule("node:inspector").Session)();
    session.connect();
    session.post("Profiler.enable");
    session.post("Profiler.startPreciseCoverage", { callCount: true });
    return () => session.disconnect();
  } catch {
    // A host may have no inspector, or forbid it.
    return () => {};
  }
}
