/** All that pacing and the ledger know of time. Tests pass a clock of their own. */

import { callLater, nextTurn } from "#host/runtime/threads";

export interface Clock {
  /** In milliseconds. */
  now(): number;
  /** Ends once the event loop has had a turn, in which timers fire and input is handled. */
  nextTurn(): Promise<void>;
  /** It never keeps the process alive. */
  callLater(milliseconds: number, callback: () => void): void;
}

export const systemClock: Clock = { now: () => performance.now(), nextTurn, callLater };
