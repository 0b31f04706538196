/** The page's side of the worker: one job at a time, and what is known so far of the latest. */

import { useRef, useState } from "preact/hooks";
import type { Exploration } from "../src/explorer/explore.ts";
import type { DeclaredInput, Failure, Job, Outcome, Reply } from "./messages.ts";

export interface Progress {
  /** A model is `waiting` for the user to set its inputs. */
  readonly phase: "idle" | "waiting" | "running" | "measuring";
  /** Of the last job that got so far, so a mistake does not blank the page. */
  readonly outcome?: Outcome;
  readonly exploration?: Exploration;
  /** How many explorations there have been. */
  readonly serial: number;
  /** Whether the latest job is the one that gave each. */
  readonly fresh: { readonly outcome: boolean; readonly exploration: boolean };
  readonly declared?: readonly DeclaredInput[];
  readonly failure?: Failure;
}

export interface Session extends Progress {
  run(job: Job): void;
  stop(): void;
  /** Stops, and forgets the results. */
  clear(): void;
}

const STALE = { outcome: false, exploration: false };

export function useSession(): Session {
  const [progress, setProgress] = useState<Progress>({ phase: "idle", serial: 0, fresh: STALE });
  const link = useRef<{ worker?: Worker; busy?: boolean }>({}).current;

  const receive = (reply: Reply): void => {
    link.busy = reply.kind === "loaded" || reply.kind === "ran";
    setProgress((before) => ({ ...before, ...changeFor(reply, before) }));
  };
  const stop = (): void => {
    if (!link.busy) return;
    link.worker?.terminate();
    Object.assign(link, { worker: undefined, busy: false });
    setProgress((before) => ({ ...before, phase: "idle" }));
  };
  const start = (): Worker => {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => receive(data);
    worker.onerror = ({ message = "the playground's worker could not start" }) => {
      stop();
      receive({ kind: "failed", failure: { message, line: undefined } });
    };
    return worker;
  };
  const run = (job: Job): void => {
    stop();
    link.worker ??= start();
    link.worker.postMessage(job);
    link.busy = true;
    setProgress((before) => ({ ...before, phase: "running", fresh: STALE, failure: undefined }));
  };
  const clear = (): void => {
    stop();
    setProgress(({ serial }) => ({ phase: "idle", serial, fresh: STALE }));
  };
  return { ...progress, run, stop, clear };
}

function changeFor(reply: Reply, { serial }: Progress): Partial<Progress> {
  switch (reply.kind) {
    case "loaded":
      return { declared: reply.inputs };
    case "waiting":
      return { phase: "waiting" };
    case "ran":
      return { phase: "measuring", outcome: reply.outcome, fresh: { outcome: true, exploration: false } };
    case "done":
      return {
        phase: "idle",
        exploration: reply.exploration,
        serial: serial + 1,
        fresh: { outcome: true, exploration: true },
      };
    case "failed":
      return { phase: "idle", failure: reply.failure };
  }
}
