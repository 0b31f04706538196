/** A worker process: it loads the saved program once, and embeds batches until the coordinator goes. */

import { Worker } from "bullmq";
import * as tk from "tensorkiln";
import { encode, readTokenizer } from "../minilm.ts";
import { type Batch, type Embeddings, QUEUE, type WorkerSettings } from "./jobs.ts";

/**
 * A job whose lock is not renewed for this long goes to another worker. `run` leaves the event loop free to renew it,
 * so it need only outlast a stage of compilation, and not a job.
 */
const LOCK_MS = 5000;
/** A batch that outlives this many workers is probably what kills them. */
const MAX_STALLS = 3;

process.on("disconnect", () => process.exit());

const { socket, program: path, paths, threads, verbose }: WorkerSettings = JSON.parse(process.argv[2]);
const [program, tokenizer] = await Promise.all([tk.load(path, { threads }), readTokenizer(paths)]);

new Worker<Batch, Embeddings>(
  QUEUE,
  async ({ name, data }) => {
    if (verbose) console.log(`Worker ${process.pid} takes ${name}`);
    const { embeddings } = await program.run(encode(tokenizer, data));
    return (await embeddings.array()) as Embeddings;
  },
  { connection: { path: socket }, lockDuration: LOCK_MS, stalledInterval: LOCK_MS / 5, maxStalledCount: MAX_STALLS },
).on("error", ({ message }) => console.error(`Worker ${process.pid}: ${message}`));
