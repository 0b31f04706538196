/** An application of the installed package. It does a trial when it is asked, itself or in a worker. */

import { type Outcome, perform, type Trial } from "./trial.ts";

declare global {
  var attempt: (trial: Trial, inWorker: boolean) => Promise<Outcome>;
}

globalThis.attempt = (trial, inWorker) => {
  if (!inWorker) return perform(trial);
  const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  worker.postMessage(trial);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => (data instanceof Error ? reject(data) : resolve(data));
    worker.onerror = ({ message }) => reject(new Error(`the worker failed: ${message}`));
  });
};
