/** A platform that has never been run earns `native` by a self-test, and gets `wasm` if that goes wrong in any way. */

import { afterEach, describe, expect, test, vi } from "vitest";
import { scratch } from "../../scratch.ts";

const child = vi.hoisted(() => ({ script: "", starts: 0 }));

vi.mock("node:child_process", async (original) => {
  const real = await original();
  const spawnSync = (command, args, options) => {
    child.starts++;
    const timeout = child.script.includes("for (;;)") ? 300 : options.timeout;
    return real.spawnSync(child.script ? command : "/no/such/node", args, { ...options, timeout });
  };
  return { ...real, spawnSync };
});

// Without this symbol the C library is taken for musl.
vi.mock("../../../src/runtime/optional-node.ts", async (original) => {
  const real = await original();
  const koffi = real.loadKoffi("a test");
  const load = (name) => {
    const library = koffi.load(name);
    return {
      func: library.func.bind(library),
      symbol: (symbol) => library.symbol(symbol.replace("gnu_get_libc_version", "absent")),
    };
  };
  return { ...real, loadKoffi: () => ({ ...koffi, load }) };
});

vi.mock("../../../src/devices/self-test-script-node.ts", () => ({ selfTestScript: () => child.script }));

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** As a new process would. */
async function deviceOfNewProcess(): Promise<[string, string]> {
  vi.resetModules();
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const tk = await import("../../../src/index.ts");
  const y = tk.tensor([1, 2]).neg();
  expect(y.toArray()).toEqual([-1, -2]);
  return [y.device, String(warn.mock.lastCall ?? "")];
}

const reporting = (actual: number) => `console.log('[{ "name": "sum", "actual": [${actual}], "expected": [3] }]')`;

describe.runIf(process.platform === "linux")("on a platform that has never been run", () => {
  test.each([
    ["passes", reporting(3), "native", /^$/],
    ["crashes", "process.kill(process.pid, 'SIGSEGV')", "wasm", /self-test.* ended with SIGSEGV/],
    ["hangs", "for (;;);", "wasm", /did not end within/],
    ["gives a wrong value", reporting(4), "wasm", /gave 4 for 3 in its sum/],
    ["ends well with nothing done", "console.log('[]')", "wasm", /gave no results/],
    ["cannot be started", "", "wasm", /could not be started/],
  ])("a self-test that %s", async (_name, script, device, warning) => {
    vi.stubEnv("TENSORKILN_CACHE", scratch()("cache"));
    Object.assign(child, { script, starts: 0 });
    for (let round = 0; round < 2; round++)
      expect(await deviceOfNewProcess()).toEqual([device, expect.stringMatching(warning)]);
    // The verdict is remembered, unless there was none.
    expect(child.starts).toBe(script ? 1 : 2);
  });
});
