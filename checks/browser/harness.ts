/** A real Chromium under Playwright, and a folder served to it on the loopback address. */

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type Browser, chromium, type Page } from "playwright-core";
import sirv from "sirv";

export type Headers = Readonly<Record<string, string>>;

/** What a page needs for Wasm threads. */
export const ISOLATION: Headers = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

/** Every site has this empty page, to run scripts in. */
export const BLANK_PAGE = "blank.html";

/** Gives the folder's URL, which ends in a slash. Symbolic links are followed. It never keeps the process alive. */
export async function serve(folder: string, headers: Headers = {}): Promise<string> {
  const files = sirv(folder, { dev: true });
  const server = createServer((request, response) => {
    response.setHeaders(new Map(Object.entries(headers)));
    if (request.url === `/${BLANK_PAGE}`) response.setHeader("Content-Type", "text/html").end("<!doctype html>");
    else files(request, response);
  });
  server.listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}

/** `CHROMIUM` names the program, if it is not Debian's. With no GPU, WebGPU runs on its SwiftShader. */
export async function withBrowser<T>(use: (browser: Browser) => Promise<T>): Promise<T> {
  const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
  const browser = await chromium.launch({ executablePath, args: ["--enable-unsafe-webgpu"] });
  try {
    return await use(browser);
  } finally {
    await browser.close();
  }
}

export interface Visit {
  readonly page: Page;
  /** Uncaught errors, and the console's warnings and errors, so far. */
  readonly complaints: readonly string[];
}

/** Opens a URL in a page of its own, which shares no cache with any other. */
export async function visit(browser: Browser, url: string): Promise<Visit> {
  const page = await (await browser.newContext()).newPage();
  const complaints: string[] = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => {
    const isComplaint = ["warning", "error"].includes(message.type());
    if (isComplaint && !message.location().url.endsWith("/favicon.ico")) complaints.push(message.text());
  });
  await page.goto(url);
  return { page, complaints };
}
