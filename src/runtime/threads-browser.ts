/** What the devices ask of a browser: workers, turns of the event loop, and timers. */

import { warnOfSlowdown } from "./slowdown.ts";
import type { Helper } from "./threads-node.ts";

/** A browser lets only a cross-origin isolated page send memory to its workers. */
export const helperRefusal = (): string | undefined =>
  globalThis.crossOriginIsolated ? undefined : "the page is not cross-origin isolated";

/** `source` is the body of a function that returns the handler of messages. It travels as a blob, so no file is hosted. */
export function startHelper(source: string): Helper | undefined {
  const program = `const handle = (() => {${source}})(); onmessage = ({ data }) => handle(data);`;
  try {
    const url = URL.createObjectURL(new Blob([program], { type: "text/javascript" }));
    const worker = new Worker(url, { name: "tensorkiln" });
    URL.revokeObjectURL(url);
    // A script that was refused gives a plain event. One that threw gives an ErrorEvent, which the browser reports.
    worker.addEventListener("error", (event) => event instanceof ErrorEvent || warnOfRefusal());
    return { send: (message) => worker.postMessage(message) };
  } catch {
    // A service worker can start no workers, and trusted types refuse the URL.
    warnOfRefusal();
    return undefined;
  }
}

/** No run waits for a helper, so only speed is lost. */
function warnOfRefusal(): void {
  warnOfSlowdown(
    "running on one thread, because a worker could not start. In a content security policy, allow " +
      "`worker-src blob:` and do not require trusted types; or pass { threads: 1 }.",
  );
}

/** By a message, since timers are held back: 4 ms when nested, and a second in a hidden tab. */
export const nextTurn = (): Promise<void> =>
  new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(undefined);
  });

export function callLater(milliseconds: number, callback: () => void): void {
  setTimeout(callback, milliseconds);
}
