/** `npm run playground`: builds the page, and serves it to this computer alone. */

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Command } from "commander";
import sirv from "sirv";
import { buildPlayground } from "./build.ts";

const command = new Command("npm run playground --")
  // A browser keeps the user's edits by address, so the port must be the same each time.
  .option("--port <number>", "the port to serve on", "4680")
  .option("--build <folder>", "write the page's files into a folder, and serve nothing")
  .parse();
const { port, build } = command.opts<{ port: string; build?: string }>();

async function serve(folder: string): Promise<string> {
  const files = sirv(folder, { dev: true });
  const server = createServer((request, response) => {
    // An isolated page may have Wasm threads, and a finer clock.
    response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
    response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    files(request, response);
  });
  await once(server.listen(Number(port), "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}

try {
  const folder = build ?? join(import.meta.dirname, "dist");
  await buildPlayground(folder);
  if (build !== undefined) console.log(`The playground is in ${folder}.`);
  else console.log(`The playground is at ${await serve(folder)} until you press Control-C.`);
} catch (error) {
  command.error(`error: ${(error as Error).message}`);
}
