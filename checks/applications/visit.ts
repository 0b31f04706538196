/** `visit.ts BROWSER FOLDER`: serves the folder, has the browser call `main` of its main.js, and prints the result as JSON. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import sirv from "sirv";
import { ISOLATION } from "../browser/harness.ts";

const PATIENCE_MS = 300_000;
const { CHROMIUM = "/usr/bin/chromium", FIREFOX = join(homedir(), ".cache/tensorkiln/firefox/bin/firefox") } =
  process.env;

const [browser, folder] = process.argv.slice(2);
const profile = mkdtempSync(join(dirname(folder), "profile-"));
// Playwright drives only its own build of Firefox, so the page drives itself.
const PAGE = `<!doctype html><script type="module">
  const result = await import("/main.js").then(({ main }) => main()).catch((error) => ({ error: error + "\\n" + error.stack }));
  fetch("/", { method: "POST", body: JSON.stringify(result) });
</script>`;

const files = sirv(folder, { dev: true });
const server = createServer(async (request, response) => {
  response.setHeaders(new Map(Object.entries(ISOLATION)));
  if (request.method === "POST") server.emit("result", await text(request));
  else if (request.url === "/") response.setHeader("Content-Type", "text/html").end(PAGE);
  else files(request, response);
}).listen(0, "127.0.0.1");
await once(server, "listening");

const PREFERENCES = ["dom.webgpu.enabled", "gfx.webgpu.ignore-blocklist"];
writeFileSync(join(profile, "user.js"), PREFERENCES.map((name) => `user_pref("${name}", true);\n`).join(""));

const [command, ...options] =
  browser === "firefox"
    ? [FIREFOX, "--profile", profile]
    : [CHROMIUM, "--no-sandbox", `--user-data-dir=${profile}`, "--remote-debugging-port=0"];
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
const child = spawn(command, ["--headless", ...options, url], {
  detached: true,
  stdio: "ignore",
  env: { ...process.env, HOME: profile },
});
try {
  console.log(...(await once(server, "result", { signal: AbortSignal.timeout(PATIENCE_MS) })));
} finally {
  process.kill(-(child.pid as number), "SIGKILL");
  server.close().closeAllConnections();
}
